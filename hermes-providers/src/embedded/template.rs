//! Turns a request into a prompt with the model's own chat template.

use std::io;
use std::path::Path;

use hermes_types::{BoxError, Message, Part, Role, ToolCall};
use minijinja::value::Kwargs;
use minijinja::{Environment, Error, ErrorKind};
use serde::Serialize;
use serde_json::{Value, json};

use super::config::{self, MAX_FILE_BYTES};
use super::vocabulary::{CALL_END, CALL_START};
use crate::ChatRequest;

pub(super) const FILE: &str = "chat_template.jinja";
pub(super) const SETTINGS_FILE: &str = "tokenizer_config.json";
const NO_IMAGES: &str = "[An image was left out: this model cannot see images.]";

pub(super) struct Template {
    environment: Environment<'static>,
    /// Some templates expect the calls of a past reply to be in its text.
    writes_calls: bool,
}

impl Template {
    pub(super) fn read(folder: &Path) -> Result<Self, BoxError> {
        let settings: Value = config::read_optional_json(&folder.join(SETTINGS_FILE))?;
        let file = hermes_files::read_text_if_exists(folder.join(FILE), MAX_FILE_BYTES)?;
        let source = file.as_ref().map(|file| file.as_str()).or(settings["chat_template"].as_str());
        let source = source.ok_or("it has no chat template, so it is not a chat model")?;
        Ok(Self::new(source, &settings).map_err(|error| format!("its chat template: {error}"))?)
    }

    /// Sets up what Hugging Face's `transformers` gives a template.
    fn new(source: &str, settings: &Value) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", |value: minijinja::Value, _: Kwargs| spaced_json(&value));
        environment.add_function("strftime_now", |format: &str| {
            jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).map_err(invalid)
        });
        environment.add_function("raise_exception", |message: &str| Err::<(), _>(invalid(message)));
        for name in ["bos_token", "eos_token"] {
            let token = settings[name].as_str().or(settings[name]["content"].as_str());
            environment.add_global(name, token.unwrap_or_default());
        }
        // `generation` blocks only mark text for training.
        let mut source = source.replace("\r\n", "\n");
        for open in ["{% ", "{%- "] {
            source = source
                .replace(&format!("{open}generation "), &format!("{open}if true "))
                .replace(&format!("{open}endgeneration "), &format!("{open}endif "));
        }
        let writes_calls = source.contains("tool_calls");
        environment.add_template_owned("chat", source)?;
        Ok(Self { environment, writes_calls })
    }

    /// The prompt for `request`. Everything that the request holds goes through `as_plain`.
    pub(super) fn render(
        &self,
        request: &ChatRequest,
        as_plain: impl Fn(&str) -> String,
    ) -> Result<String, Error> {
        let mut system = request.system.clone();
        if let Some(output) = &request.output_schema {
            let schema = spaced_json(&output.schema)?;
            system = format!("{system}\n\nAnswer with JSON that follows this schema: {schema}");
        }
        let mut messages = Vec::new();
        if !system.trim().is_empty() {
            messages.push(json!({"role": "system", "content": as_plain(system.trim_start())}));
        }
        for message in &request.messages {
            messages.push(self.message(message, &as_plain)?);
        }
        let tools = request.tools.iter().map(|tool| {
            let function = plain_json(json!(tool), &as_plain);
            json!({"type": "function", "function": function})
        });
        self.environment.get_template("chat")?.render(json!({
            "messages": messages,
            "tools": (!request.tools.is_empty()).then(|| tools.collect::<Vec<_>>()),
            "add_generation_prompt": true,
            "enable_thinking": false,
        }))
    }

    fn message(
        &self,
        message: &Message,
        as_plain: &impl Fn(&str) -> String,
    ) -> Result<Value, Error> {
        let mut content = as_plain(&message.text());
        let mut add_line = |line: &str| {
            content += if content.is_empty() { "" } else { "\n" };
            content += line;
        };
        if message.parts.iter().any(|part| matches!(part, Part::Image(_)))
            || message.tool_result().is_some_and(|result| !result.images.is_empty())
        {
            add_line(NO_IMAGES);
        }
        let mut calls = Vec::new();
        for call in message.tool_calls() {
            let function = plain_json(function(call), as_plain);
            if self.writes_calls {
                calls.push(json!({"type": "function", "function": function}));
            } else {
                add_line(&format!("{CALL_START}\n{}\n{CALL_END}", spaced_json(&function)?));
            }
        }
        let mut rendered = json!({"role": message.role.as_str(), "content": content});
        if message.role == Role::Assistant && !calls.is_empty() {
            rendered["tool_calls"] = calls.into();
        }
        Ok(rendered)
    }
}

fn function(call: &ToolCall) -> Value {
    let arguments: serde_json::Map<_, _> =
        serde_json::from_str(&call.arguments).unwrap_or_default();
    json!({"name": call.name, "arguments": arguments})
}

fn plain_json(value: Value, as_plain: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => as_plain(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| plain_json(item, as_plain)).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, item)| (as_plain(&key), plain_json(item, as_plain)))
            .collect(),
        other => other,
    }
}

/// JSON with a space after each `,` and `:`, as Python writes it and so as the models learnt it.
fn spaced_json(value: &impl Serialize) -> Result<String, Error> {
    struct Spaced;
    impl serde_json::ser::Formatter for Spaced {
        fn begin_array_value<W: ?Sized + io::Write>(
            &mut self,
            to: &mut W,
            first: bool,
        ) -> io::Result<()> {
            to.write_all(if first { b"" } else { b", " })
        }

        fn begin_object_key<W: ?Sized + io::Write>(
            &mut self,
            to: &mut W,
            first: bool,
        ) -> io::Result<()> {
            self.begin_array_value(to, first)
        }

        fn begin_object_value<W: ?Sized + io::Write>(&mut self, to: &mut W) -> io::Result<()> {
            to.write_all(b": ")
        }
    }
    let mut json = serde_json::Serializer::with_formatter(Vec::new(), Spaced);
    value.serialize(&mut json).map_err(invalid)?;
    String::from_utf8(json.into_inner()).map_err(invalid)
}

fn invalid(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

#[cfg(test)]
mod tests {
    use hermes_types::{Image, ToolResult, ToolSpec};

    use super::*;

    fn render(source: &str) -> Result<String, Error> {
        let call = ToolCall::new("1", "look", r#"{"at":["é <b>",2]}"#);
        let request = ChatRequest::new([
            Message::user("hi").with_part(Image::from_base64("image/png", "")),
            Message::assistant("Wait.").with_part(call.clone()),
            Message::tool(ToolResult::new(&call, "seen")),
        ]);
        let request = request.with_tool(ToolSpec::new("look", "Looks", json!({})));
        Template::new(source, &json!({"bos_token": {"content": "^"}}))?
            .render(&request, str::to_owned)
    }

    #[test]
    fn json_is_written_as_python_writes_it() {
        let source = "{{ bos_token }}{{ tools[0] | tojson }} {{ messages[1].tool_calls[0].function.arguments | tojson }}";
        let tool = r#"{"type": "function", "function": {"name": "look", "description": "Looks", "parameters": {}}}"#;
        assert_eq!(render(source).unwrap(), format!(r#"^{tool} {{"at": ["é <b>", 2]}}"#));
    }

    #[test]
    fn calls_go_into_the_text_for_a_template_that_ignores_them() {
        let source = "{% for m in messages %}\n  {% generation %}\n{{ m.content.lstrip('W') }}|{% endgeneration %}\n{% endfor %}";
        let call = "<tool_call>\n{\"name\": \"look\", \"arguments\": {\"at\": [\"é <b>\", 2]}}\n</tool_call>";
        assert_eq!(render(source).unwrap(), format!("hi\n{NO_IMAGES}|ait.\n{call}|seen|"));
    }

    #[test]
    fn a_templates_own_refusal_is_kept() {
        let error = render("{{ raise_exception('roles must alternate') }}").unwrap_err();
        assert!(error.to_string().contains("roles must alternate"));
    }
}
