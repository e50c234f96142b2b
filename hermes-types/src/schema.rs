//! JSON schemas from Rust types, and Rust values from a model's JSON.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::ToolError;

/// The schema of `T` in the short, plain form that every provider and small models take.
///
/// Subschemas are inlined, except those of a recursive type. An `Option` field is a field that is
/// not required, and an enum without data is an `enum` list.
///
/// It serves the [`spec`](crate::Tool::spec) of a `Tool` that is implemented without
/// [`tool_fn`](crate::tool_fn).
pub fn schema_for<T: JsonSchema>() -> Value {
    let mut schema = SchemaSettings::draft2020_12()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(RecursiveTransform(simplify))
        .into_generator()
        .into_root_schema_for::<T>();
    schema.remove("title");
    schema.remove("description");
    if schema.get("type") == Some(&json!("object")) && schema.get("properties").is_none() {
        schema.insert("properties".into(), json!({}));
    }
    schema.to_value()
}

fn simplify(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    let is_number_format = |format: &str| {
        ["int", "uint", "float", "double"].iter().any(|kind| format.starts_with(kind))
    };
    schema.retain(|key, value| match key.as_str() {
        "format" => !value.as_str().is_some_and(is_number_format),
        "default" => !value.is_null(),
        _ => true,
    });
    // Doc comments on an enum's variants turn it into a `oneOf` of constants.
    if let Some(Value::Array(variants)) = schema.get("oneOf")
        && let Some(names) = variants.iter().map(constants).collect::<Option<Vec<_>>>()
    {
        schema.shift_remove("oneOf");
        schema.insert("type".into(), json!("string"));
        schema.insert("enum".into(), Value::Array(names.concat()));
    }
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for (name, property) in properties {
            if !required.iter().any(|required| required == name) {
                drop_null(property);
            }
        }
    }
}

fn constants(variant: &Value) -> Option<Vec<Value>> {
    if variant["type"] != "string" {
        return None;
    }
    variant
        .get("const")
        .map(|name| vec![name.clone()])
        .or_else(|| variant["enum"].as_array().cloned())
}

fn drop_null(property: &mut Value) {
    let Some(property) = property.as_object_mut() else { return };
    if let Some(Value::Array(values)) = property.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(types)) = property.get_mut("type") {
        types.retain(|kind| kind != "null");
        if let [only] = types.as_slice() {
            property["type"] = only.clone();
        }
    }
    if let Some(Value::Array(choices)) = property.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [Value::Object(only)] = choices.as_slice() {
            let only = only.clone();
            property.shift_remove("anyOf");
            for (key, value) in only {
                property.entry(key).or_insert(value);
            }
        }
    }
}

/// Reads a tool's arguments as `T`. The error names the field at fault.
///
/// It serves the [`call`](crate::Tool::call) of a `Tool` that is implemented without
/// [`tool_fn`](crate::tool_fn).
pub fn from_arguments<T: DeserializeOwned>(arguments: Value) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        let cause = error.inner().to_string();
        let cause = crate::text::preview(&cause, 500);
        ToolError::invalid_arguments(match error.path().iter().next() {
            Some(_) => format!("invalid argument `{}`: {cause}", error.path()),
            None => format!("invalid arguments: {cause}"),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, serde::Deserialize, JsonSchema, PartialEq)]
    #[serde(rename_all = "snake_case")]
    enum Speed {
        /// Documented.
        Fast,
        Slow,
    }

    /// Not sent.
    #[derive(Debug, serde::Deserialize, JsonSchema, PartialEq)]
    struct Arguments {
        /// How many.
        count: i64,
        format: Option<String>,
        speed: Option<Speed>,
    }

    #[test]
    fn a_schema_is_short_and_plain() {
        assert_eq!(
            schema_for::<Arguments>(),
            json!({"type": "object", "required": ["count"], "properties": {
                "count": {"description": "How many.", "type": "integer"},
                "format": {"type": "string"},
                "speed": {"type": "string", "enum": ["slow", "fast"]},
            }})
        );
    }

    #[test]
    fn an_error_names_the_field_and_the_valid_values() {
        let error = from_arguments::<Arguments>(json!({"count": 1, "speed": "warp"})).unwrap_err();
        assert_eq!(
            error.to_string(),
            "invalid argument `speed`: unknown variant `warp`, expected `fast` or `slow`"
        );
    }
}
