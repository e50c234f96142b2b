//! Finds values that would stop the agent from starting, before they are saved.

use serde_json::Value;

use crate::{Check, Home, HomeError, wiring};

impl Home {
    /// Reports values of the wrong type or range, without opening a store or calling a service.
    pub fn check_values(&self) -> Vec<Check> {
        wiring::validate(self)
            .into_iter()
            .map(|error| Check::from_result("config", Err(error)))
            .collect()
    }

    /// Sets one value of `config.yaml`, unless that value would then be refused at start-up.
    pub fn set_checked(&self, key: &str, value: Value) -> Result<(), HomeError> {
        self.dir().edit_config(|config| {
            config.set(key, value)?;
            let errors = wiring::validate(&self.with(config.text(), self.env().clone())?);
            let about_key = |error: HomeError| {
                Some(error.to_string().split_once(&format!("`{key}"))?.1.to_owned())
            };
            match errors.into_iter().find_map(about_key) {
                Some(rest) => Err(HomeError::invalid(format!("cannot set `{key}{rest}"))),
                None => Ok(()),
            }
        })
    }
}
