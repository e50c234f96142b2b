//! Grammars that hold the model to a JSON schema, token by token.

use hermes_types::ToolSpec;
use llguidance::Matcher;
use llguidance::api::TopLevelGrammar;
use serde_json::{Value, json};

use super::vocabulary::Vocabulary;
use crate::ProviderError;

/// May follow the JSON. A model's usual last token is often a brace and a line break in one; were
/// that refused, it would go on writing inside its last string.
const BLANKS: &str = r"/\n{1,2}/?";

/// What stands between the markers of a call to one of `tools`.
pub(super) fn for_calls(
    vocabulary: &Vocabulary,
    tools: &[&ToolSpec],
) -> Result<Matcher, ProviderError> {
    let compile_with = |schemas: &[Value]| {
        let mut choices = Vec::new();
        let mut rules = String::new();
        for (index, (tool, schema)) in tools.iter().zip(schemas).enumerate() {
            let name = json!(format!("{}, \"arguments\": ", json!(tool.name)));
            choices.push(format!("{name} arguments_{index}"));
            rules += &format!("arguments_{index}: %json {}\n", prepared(schema));
        }
        let start = format!(r#"start: /\n?\{{"name": / ({}) "}}" {BLANKS}"#, choices.join(" | "));
        compile(vocabulary, format!("{start}\n{rules}"))
    };
    let mut schemas: Vec<Value> = tools.iter().map(|tool| Value::clone(&tool.parameters)).collect();
    compile_with(&schemas).or_else(|_| {
        // One odd schema, as from an MCP server, must not take every tool away.
        for (tool, schema) in tools.iter().zip(&mut schemas) {
            if let Err(error) = for_json(vocabulary, schema) {
                tracing::warn!(tool = tool.name, %error, "any object is allowed as arguments");
                *schema = json!({});
            }
        }
        compile_with(&schemas)
    })
}

/// An object that follows `schema`.
pub(super) fn for_json(vocabulary: &Vocabulary, schema: &Value) -> Result<Matcher, ProviderError> {
    compile(vocabulary, format!("start: json {BLANKS}\njson: %json {}", prepared(schema)))
}

fn compile(vocabulary: &Vocabulary, lark: String) -> Result<Matcher, ProviderError> {
    match vocabulary.grammars.create_parser(TopLevelGrammar::from_lark(lark)) {
        Ok(parser) => Ok(Matcher::new(Ok(parser))),
        Err(error) => {
            let error = error.to_string();
            let cause = hermes_types::text::preview(&error, 300);
            Err(ProviderError::bad_request(format!("the schema cannot be enforced: {cause}")))
        }
    }
}

fn prepared(schema: &Value) -> Value {
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.entry("type").or_insert("object".into());
    // Left open, a small model invents arguments, or misspells an optional one unnoticed.
    let is_composed =
        ["allOf", "anyOf", "oneOf", "$ref"].iter().any(|key| schema.contains_key(*key));
    if schema.contains_key("properties") && !is_composed {
        schema.entry("additionalProperties").or_insert(false.into());
    }
    // Blanks are limited, or a model could write them without end.
    let options =
        json!({"whitespace_pattern": r"[ \n\t]{1,24}", "coerce_one_of": true, "lenient": true});
    schema.insert("x-guidance".into(), options);
    schema.into()
}
