//! The OpenAPI document, made from the route table and its handlers' types.

use std::sync::LazyLock;

use http::{Method, StatusCode};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::auth::Access;
use super::error::ErrorBody;
use super::route::Route;
use super::table::ROUTES;

pub(super) fn document() -> &'static Value {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(build);
    &DOCUMENT
}

/// The description of one route, which its input and reply types fill in.
pub(super) struct Operation<'a> {
    json: Value,
    parameters: Vec<Value>,
    inputs: &'a mut SchemaGenerator,
    outputs: &'a mut SchemaGenerator,
}

impl Operation<'_> {
    pub(super) fn query<T: JsonSchema>(&mut self) {
        let schema = T::json_schema(self.inputs).to_value();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let required =
                schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            let mut field = field.clone();
            // A query string has no null: a parameter is given or left out.
            if field["type"].is_array() {
                field["type"] = field["type"][0].take();
            }
            let mut parameter = json!({"name": name, "in": "query", "required": required});
            if let Some(text) =
                field.as_object_mut().and_then(|all| all.shift_remove("description"))
            {
                parameter["description"] = text;
            }
            parameter["schema"] = field;
            self.parameters.push(parameter);
        }
    }

    pub(super) fn body<T: JsonSchema>(&mut self, required: bool) {
        let content = json!({"application/json": {"schema": self.inputs.subschema_for::<T>()}});
        self.json["requestBody"] = json!({"required": required, "content": content});
    }

    pub(super) fn json<T: JsonSchema>(&mut self, status: u16) {
        let schema = self.outputs.subschema_for::<T>();
        self.content(status, "application/json", json!({"schema": schema}));
    }

    pub(super) fn events<E: JsonSchema>(&mut self) {
        let data = self.outputs.subschema_for::<E>();
        self.content(200, "text/event-stream", json!({"x-event-data": data}));
    }

    pub(super) fn content(&mut self, status: u16, media_type: &str, content: Value) {
        let reason = StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
        let response = &mut self.json["responses"][status.to_string()];
        response["description"] = reason.into();
        response["content"][media_type] = content;
    }

    pub(super) fn response_header(&mut self, name: &str, meaning: &str) {
        self.json["responses"]["200"]["headers"][name] =
            json!({"description": meaning, "schema": {"type": "string"}});
    }

    pub(super) fn failure(&mut self, status: u16, meaning: &str) {
        self.json::<ErrorBody>(status);
        self.json["responses"][status.to_string()]["description"] = meaning.into();
    }

    fn header(&mut self, name: &str, meaning: &str) {
        let schema = json!({"type": "string"});
        self.parameters
            .push(json!({"name": name, "in": "header", "description": meaning, "schema": schema}));
    }

    fn finish(mut self, route: &Route) -> Value {
        for name in route.placeholders() {
            let schema = json!({"type": "string", "minLength": 1});
            self.parameters
                .push(json!({"name": name, "in": "path", "required": true, "schema": schema}));
        }
        (route.describe)(&mut self);
        route.headers.iter().for_each(|(name, meaning)| self.header(name, meaning));
        if route.method == Method::POST {
            self.header("Idempotency-Key", "A repeat with the same key gets the first answer.");
        }
        match route.access {
            Access::Open => self.json["security"] = json!([]),
            Access::Owner => self.json["security"] = json!([{"owner": []}]),
            Access::User => {}
        }
        if route.access != Access::Open {
            for (range, name) in [("4XX", "Refused"), ("500", "Failed"), ("503", "Unavailable")] {
                self.json["responses"][range] =
                    json!({"$ref": format!("#/components/responses/{name}")});
            }
        }
        if !self.parameters.is_empty() {
            self.json["parameters"] = self.parameters.into();
        }
        self.json
    }
}

const REFUSED: &str = "400 bad input; 401 no valid token; 403 not this user's right; \
    404 no such thing of this user's; 408 the body came too slowly; 409 a collision; \
    413 the body is too large; 422 an idempotency key was reused; 429 too much at once.";

fn build() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut inputs = settings.clone().for_deserialize().into_generator();
    let mut outputs = settings.for_serialize().into_generator();
    let mut paths = json!({});
    for route in ROUTES.iter() {
        let method = route.method.as_str().to_lowercase();
        let words = route.path.split(|c: char| !c.is_ascii_alphanumeric());
        let id: Vec<_> = [&*method].into_iter().chain(words).filter(|w| !w.is_empty()).collect();
        let json = json!({"operationId": id.join("_"), "summary": route.summary});
        let operation =
            Operation { json, parameters: Vec::new(), inputs: &mut inputs, outputs: &mut outputs };
        paths[route.path][&method] = operation.finish(route);
    }
    let error = json!({"application/json": {"schema": outputs.subschema_for::<ErrorBody>()}});
    let mut schemas = inputs.take_definitions(true);
    for (name, schema) in outputs.take_definitions(true) {
        let other = schemas.insert(name.clone(), schema);
        debug_assert!(other.is_none_or(|other| other == schemas[&name]), "{name} has two schemas");
    }
    schemas.sort_keys();
    let bearer = |whose| json!({"type": "http", "scheme": "bearer", "description": whose});
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Hermes",
            "version": "1",
            "description": "An agent's HTTP API. Times are seconds since 1970, but for a job's, \
                which are ISO 8601. `x-event-data` is the schema of each server-sent event's data.",
        },
        "security": [{"owner": []}, {"user": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "owner": bearer("The owner's key."),
                "user": bearer("A single user's token, which reaches only that user's data."),
            },
            "responses": {
                "Refused": {"description": REFUSED, "content": error},
                "Failed": {"description": "Stored data is damaged, or the server failed.", "content": error},
                "Unavailable": {"description": "The storage or the agent is down. Try again.", "content": error},
            },
            "schemas": schemas,
        },
    })
}
