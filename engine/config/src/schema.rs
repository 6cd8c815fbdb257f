//! JSON Schemas, for editors. The parsers have the last word: they accept more spellings, and
//! check what a schema cannot.

/// The JSON Schema of one kind of file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Schema {
    Config,
    Flow,
}

impl Schema {
    pub const fn text(self) -> &'static str {
        match self {
            Self::Config => include_str!("schemas/config.json"),
            Self::Flow => include_str!("schemas/flow.json"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use assize_projections::config::Driver;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::Repository;

    /// A key that resembles no real one, so that the error's hint lists them all.
    const UNKNOWN: &str = "?";
    /// The path segment that stands for the first item of a list.
    const ITEM: &str = "[]";

    type Keys<'a> = BTreeMap<Vec<&'a str>, BTreeSet<&'a str>>;

    /// Collects the keys that `node` allows at `path`, and at every place below it.
    fn collect<'a>(root: &'a Value, node: &'a Value, path: &[&'a str], keys: &mut Keys<'a>) {
        let properties = || node["properties"].as_object().into_iter().flatten();
        keys.entry(path.into()).or_default().extend(properties().map(|(key, _)| key.as_str()));
        let named = node["$ref"].as_str().map(|name| root.pointer(&name[1..]).expect(name));
        for same in named.into_iter().chain(node["anyOf"].as_array().into_iter().flatten()) {
            collect(root, same, path, keys);
        }
        let others = [(ITEM, &node["items"]), ("NAME", &node["additionalProperties"])];
        for (step, below) in properties().map(|(key, it)| (key.as_str(), it)).chain(others) {
            if below.is_object() {
                collect(root, below, &[path, &[step]].concat(), keys);
            }
        }
    }

    fn keys_of_the_parser(file: &str, path: &[&str]) -> BTreeSet<String> {
        let document = path.iter().rfold(json!({ UNKNOWN: 1 }), |inner, step| match *step {
            ITEM => json!([inner]),
            key => json!({ key: inner }),
        });
        let loaded = Repository::with_config("").with(file, document.to_string()).load();
        let mut problems = loaded.config.err().into_iter().flatten();
        let about = problems.find(|it| it.message.starts_with(&format!("unknown key `{UNKNOWN}`")));
        about.iter().flat_map(|it| it.hint.split('`').skip(1).step_by(2)).map(Into::into).collect()
    }

    #[test]
    fn each_schema_has_exactly_the_keys_of_its_parser() {
        for (schema, file) in [(Schema::Config, "config.yaml"), (Schema::Flow, "flows/x.yaml")] {
            let (root, mut keys) = (serde_json::from_str(schema.text()).unwrap(), Keys::new());
            collect(&root, &root, &[], &mut keys);
            assert!(keys.len() > 40);
            for (path, in_schema) in keys {
                assert_eq!(
                    Vec::from_iter(keys_of_the_parser(file, &path)),
                    Vec::from_iter(in_schema),
                    "at {path:?}: give engine/config/src/schemas/ (right) the parser's keys (left)"
                );
            }
        }
    }

    #[test]
    fn the_schema_has_every_driver() {
        let schema: Value = serde_json::from_str(Schema::Config.text()).unwrap();
        let listed = &schema["$defs"]["target"]["properties"]["driver"]["enum"];
        assert_eq!(*listed, json!(Driver::ALL));
    }
}
