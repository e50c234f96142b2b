//! Reading a `postgres://` URL. No error quotes it.

use std::error::Error;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::Host;

use crate::DatabaseError;
use crate::tls::Tls;

const MAX_BYTES: usize = 4096;

pub(crate) struct Address {
    pub(crate) config: Config,
    pub(crate) tls: Tls,
    /// Host, port and database, for messages.
    pub(crate) place: String,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self, DatabaseError> {
        let bad = |problem: &str| DatabaseError::config(format!("the database URL {problem}"));
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(bad("must look like postgres://USER:PASSWORD@HOST:5432/DATABASE"));
        } else if url.len() > MAX_BYTES {
            return Err(bad("is longer than 4,096 bytes"));
        } else if url.matches('@').count() > 1 {
            // The driver would take the rest of the password for the host, which messages name.
            return Err(bad("has more than one `@`; write one in a name or password as %40"));
        }
        let after_login = url.find('@').unwrap_or(0);
        let query_at = url[after_login..].find('?').map_or(url.len(), |at| after_login + at);
        let (mut tls, mut others) = (Tls::default(), Vec::new());
        for pair in url.get(query_at + 1..).unwrap_or_default().split('&') {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let setting = match key {
                "sslmode" => &mut tls.mode,
                "sslrootcert" => &mut tls.roots,
                "sslcert" => &mut tls.certificate,
                "sslkey" => &mut tls.key,
                "" => continue,
                _ => {
                    others.push(pair);
                    continue;
                }
            };
            *setting = Some(percent_encoding::percent_decode_str(value).decode_utf8_lossy().into());
        }
        let rest = format!("{}?{}", &url[..query_at], others.join("&"));
        let mut config: Config = rest.parse().map_err(|error: tokio_postgres::Error| {
            let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            bad(&format!("is malformed: {cause}"))
        })?;
        let host = match (config.get_hosts().first(), config.get_hostaddrs().first()) {
            (Some(Host::Tcp(name)), _) if !name.is_empty() => name.clone(),
            #[cfg(unix)]
            (Some(Host::Unix(folder)), _) => folder.display().to_string(),
            (_, Some(address)) => address.to_string(),
            _ => return Err(bad("names no host")),
        };
        let port = config.get_ports().first().copied().unwrap_or(5432);
        let name = config.get_dbname().or(config.get_user()).unwrap_or_default();
        let place = format!("{host}:{port}/{name}");

        config.ssl_mode(tls.negotiation()?);
        if config.get_application_name().is_none() {
            config.application_name("hermes");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(5));
        }
        if !rest.contains("keepalives_idle=") {
            config.keepalives_idle(Duration::from_secs(30));
        }
        Ok(Self { config, tls, place })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn our_settings_are_taken_out_and_the_drivers_stay() {
        let url = "postgresql://ana:p%40ss?@db:6543/app?sslmode=verify-full&sslrootcert=%2Fca.pem&connect_timeout=9";
        let address = Address::parse(url).unwrap();
        assert_eq!(address.place, "db:6543/app");
        assert_eq!(address.config.get_password(), Some(&b"p@ss?"[..]));
        assert_eq!(address.config.get_connect_timeout(), Some(&Duration::from_secs(9)));
        assert_eq!(address.tls.roots.as_deref(), Some("/ca.pem"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn no_password_is_shown(odd in "[@:/?&=#% é\\[]{0,3}", rest in "(db|:1|/app|\\?|sslmode=|x|=|&|é){0,5}") {
            let shown = match Address::parse(&format!("postgres://ana:hunter{odd}hunter@{rest}")) {
                Ok(address) => address.place,
                Err(error) => error.to_string(),
            };
            prop_assert!(!shown.contains("hunter"), "{}", shown);
        }
    }
}
