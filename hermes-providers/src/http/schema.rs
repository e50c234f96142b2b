//! JSON schemas in forms that the services accept. The caller's schema is never changed.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

/// How many references of one schema are inlined. Nested ones can multiply without end.
const MAX_INLINED: usize = 500;
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// A tool's schema in the form that all formats take: an object at the root, no `$schema`,
/// `const` or boolean properties, `items` on arrays, and references inlined unless they recurse.
pub(crate) fn portable(schema: &Value) -> Cow<'_, Value> {
    let is_plain_root = schema.as_object().is_some_and(|root| {
        root.get("type").is_some_and(|kind| kind == "object")
            && root.get("properties").is_some_and(Value::is_object)
            && !root.keys().any(|key| COMBINATORS.contains(&key.as_str()) || key == "not")
    });
    if is_plain_root && !needs_rewriting(schema) {
        return Cow::Borrowed(schema);
    }
    let mut copy = if schema.is_object() { schema.clone() } else { json!({}) };
    let mut rewriter = Rewriter { root: schema, open: Vec::new(), inlined: 0, kept_refs: false };
    let mut definitions = Map::new();
    if let Value::Object(root) = &mut copy {
        definitions.extend(
            ["$defs", "definitions"].map(|key| root.shift_remove_entry(key)).into_iter().flatten(),
        );
    }
    rewriter.rewrite(&mut copy);
    if let Value::Object(root) = &mut copy {
        flatten_root(root);
        if rewriter.kept_refs {
            root.extend(definitions);
        }
    }
    Cow::Owned(copy)
}

fn holds_schemas_by_name(keyword: &str) -> bool {
    matches!(keyword, "properties" | "$defs" | "definitions" | "patternProperties")
}

fn holds_schemas(keyword: &str) -> bool {
    matches!(
        keyword,
        "items" | "prefixItems" | "additionalProperties" | "allOf" | "anyOf" | "oneOf"
    )
}

fn is_array_type(kind: &Value) -> bool {
    kind == "array" || kind.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == "array"))
}

fn needs_rewriting(schema: &Value) -> bool {
    let Value::Object(keywords) = schema else { return false };
    keywords.iter().any(|(keyword, value)| match (keyword.as_str(), value) {
        ("$schema" | "$ref" | "const", _) => true,
        ("type", kind) => is_array_type(kind) && !keywords.contains_key("items"),
        ("required", required) => !required.is_array(),
        (keyword, Value::Object(named)) if holds_schemas_by_name(keyword) => {
            named.values().any(|schema| !schema.is_object() || needs_rewriting(schema))
        }
        (keyword, Value::Array(list)) if holds_schemas(keyword) => list.iter().any(needs_rewriting),
        (keyword, schema) => holds_schemas(keyword) && needs_rewriting(schema),
    })
}

/// Visits the schemas directly inside one, and not data such as a `default` or a property's name.
fn each_child(keywords: &mut Map<String, Value>, visit: &mut dyn FnMut(&mut Value)) {
    for (keyword, value) in keywords {
        match value {
            Value::Object(named) if holds_schemas_by_name(keyword) => {
                named.values_mut().for_each(&mut *visit);
            }
            Value::Array(list) if holds_schemas(keyword) => list.iter_mut().for_each(&mut *visit),
            Value::Object(_) if holds_schemas(keyword) => visit(value),
            _ => {}
        }
    }
}

struct Rewriter<'a> {
    root: &'a Value,
    /// The references being inlined, outermost first.
    open: Vec<String>,
    inlined: usize,
    kept_refs: bool,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, schema: &mut Value) {
        let Value::Object(keywords) = schema else { return *schema = json!({}) };
        keywords.retain(|keyword, value| match keyword.as_str() {
            "$schema" => false,
            "required" => value.is_array(),
            _ => true,
        });
        if let Some(constant) = keywords.shift_remove("const") {
            keywords.insert("enum".into(), json!([constant]));
        }
        each_child(keywords, &mut |child| self.rewrite(child));
        if let Some(Value::String(reference)) = keywords.get("$ref") {
            match self.resolve(reference) {
                Some(Value::Object(target)) => {
                    keywords.shift_remove("$ref");
                    for (keyword, value) in target {
                        keywords.entry(keyword).or_insert(value);
                    }
                }
                _ => self.kept_refs = true,
            }
        }
        if keywords.get("type").is_some_and(is_array_type) {
            keywords.entry("items").or_insert(json!({}));
        }
    }

    fn resolve(&mut self, reference: &str) -> Option<Value> {
        let recurses = reference == "#" || self.open.iter().any(|open| open == reference);
        if recurses || self.inlined >= MAX_INLINED || self.open.len() >= 16 {
            return None;
        }
        let mut target = self.root.pointer(reference.strip_prefix('#')?)?.clone();
        self.inlined += 1;
        self.open.push(reference.to_owned());
        self.rewrite(&mut target);
        self.open.pop();
        Some(target)
    }
}

/// Services refuse a choice at the root, so its branches' properties are offered side by side.
fn flatten_root(root: &mut Map<String, Value>) {
    let list = |value: Option<&Value>| value.and_then(Value::as_array).cloned().unwrap_or_default();
    let mut properties =
        root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let mut required = list(root.get("required"));
    for combinator in COMBINATORS {
        let branches = list(root.shift_remove(combinator).as_ref());
        for branch in &branches {
            for (name, schema) in branch["properties"].as_object().into_iter().flatten() {
                let known = properties.entry(name).or_insert_with(|| schema.clone());
                if let Some(Value::Array(values)) = known.get_mut("enum") {
                    let more: Vec<_> = list(schema.get("enum"))
                        .into_iter()
                        .filter(|value| !values.contains(value))
                        .collect();
                    values.extend(more);
                }
            }
            for name in list(branch.get("required")) {
                let in_all =
                    branches.iter().all(|other| list(other.get("required")).contains(&name));
                if (combinator == "allOf" || in_all) && !required.contains(&name) {
                    required.push(name);
                }
            }
        }
    }
    root.shift_remove("not");
    root.insert("type".into(), json!("object"));
    root.insert("properties".into(), properties.into());
    if !required.is_empty() {
        root.insert("required".into(), required.into());
    }
}

/// An output schema whose objects allow no other properties, and whether it then fits OpenAI's
/// strict mode. Without `bounds` it loses the limits that Anthropic cannot enforce.
pub(crate) fn closed(schema: &Value, bounds: bool) -> (Value, bool) {
    let mut schema = portable(schema).into_owned();
    let mut strict = true;
    close(&mut schema, bounds, &mut strict);
    (schema, strict)
}

fn close(schema: &mut Value, bounds: bool, strict: &mut bool) {
    let Value::Object(keywords) = schema else { return };
    // Services take `anyOf` only. The variants of an enum exclude each other anyway.
    if !keywords.contains_key("anyOf")
        && let Some(variants) = keywords.shift_remove("oneOf")
    {
        keywords.insert("anyOf".into(), variants);
    }
    if let Some(Value::Object(properties)) = keywords.get("properties") {
        let required = keywords.get("required").and_then(Value::as_array);
        *strict &= properties.len() == required.map_or(0, Vec::len);
        *strict &= *keywords.entry("additionalProperties").or_insert(false.into()) == false;
    } else {
        let kind = keywords.get("type");
        *strict &= kind.is_none_or(|kind| kind != "object");
        *strict &=
            kind.is_some() || keywords.contains_key("anyOf") || keywords.contains_key("$ref");
    }
    keywords.retain(|keyword, value| match keyword.as_str() {
        "oneOf" | "allOf" | "not" | "if" | "patternProperties" | "uniqueItems" => {
            *strict = false;
            true
        }
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf"
        | "minLength" | "maxLength" | "maxItems" => bounds,
        "minItems" => bounds || value.as_u64() <= Some(1),
        _ => true,
    });
    each_child(keywords, &mut |child| close(child, bounds, strict));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_schema_is_not_copied_whatever_its_properties_are_called() {
        let schema = json!({"type": "object", "properties": {
            "const": {"type": "object", "default": {"$ref": "data"}}, "$schema": {"type": "string"}}});
        assert!(matches!(portable(&schema), Cow::Borrowed(_)));
    }

    #[test]
    fn what_some_service_refuses_is_rewritten() {
        let schema = json!({"$schema": "x", "$defs": {"tags": {"type": "array"}}, "oneOf": [
            {"properties": {"op": {"const": "add"}, "tags": {"$ref": "#/$defs/tags"}}, "required": ["op", "tags"]},
            {"properties": {"op": {"const": "clear"}, "any": true}, "required": ["op"]}]});
        let expected = json!({"type": "object", "required": ["op"], "properties": {
            "op": {"enum": ["add", "clear"]}, "tags": {"type": "array", "items": {}}, "any": {}}});
        assert_eq!(*portable(&schema), expected);
        assert_eq!(*portable(&Value::Null), json!({"type": "object", "properties": {}}));
    }

    #[test]
    fn references_that_recurse_or_multiply_stay_references() {
        let mut definitions = Map::new();
        for level in 0..40 {
            let next = json!({"$ref": format!("#/$defs/d{}", (level + 1) % 40)});
            definitions.insert(format!("d{level}"), json!({"properties": {"a": next, "b": next}}));
        }
        let schema = json!({"$defs": definitions, "$ref": "#/$defs/d0"});
        let rewritten = portable(&schema);
        assert_eq!(rewritten["$defs"], schema["$defs"]);
        assert!(rewritten.to_string().len() < 100_000);
    }

    #[test]
    fn strict_mode_is_claimed_only_where_it_would_be_accepted() {
        let mut schema =
            json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 0}}});
        assert!(!closed(&schema, true).1);
        schema["required"] = json!(["n"]);
        let (sent, strict) = closed(&schema, false);
        assert!(strict && sent["additionalProperties"] == false);
        assert_eq!(sent["properties"]["n"], json!({"type": "integer"}));
    }
}
