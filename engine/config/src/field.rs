//! Reading typed values from a YAML tree. A reader that returns `None` has already reported why.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use assize_core::text::{list, parse_duration, suggest};

use super::report::{Report, quote};
use super::yaml::{Node, Value};

/// The most names to compare for a suggestion, since a hostile file may need one on every line.
const MOST_CHOICES: usize = 64;

/// A YAML value, with the name that error messages use for it.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    name: Name<'a>,
    node: &'a Node,
    report: &'a Report,
}

#[derive(Clone, Copy)]
enum Name<'a> {
    Key(&'a str),
    Phrase(&'static str),
}

impl<'a> Field<'a> {
    pub fn root(phrase: &'static str, node: &'a Node, report: &'a Report) -> Self {
        Self { name: Name::Phrase(phrase), node, report }
    }

    pub fn line(self) -> u32 {
        self.node.line
    }

    pub fn name(self) -> String {
        match self.name {
            Name::Key(key) => quote(key),
            Name::Phrase(phrase) => phrase.into(),
        }
    }

    pub fn fault(self, message: impl Into<String>, hint: impl Into<String>) {
        self.report.add(self.line(), message, hint);
    }

    /// Reports that the value is wrong. `must_be` describes a right one, such as "a list".
    pub fn refuse<T>(self, must_be: &str, hint: impl Into<String>) -> Option<T> {
        let found = match &*self.node.value {
            Value::Scalar { text, .. } if text.trim().is_empty() => "empty".into(),
            Value::Scalar { text, .. } => quote(text),
            Value::List(items) if items.is_empty() => "an empty list".into(),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a mapping".into(),
        };
        self.fault(format!("{} must be {must_be}, but is {found}", self.name()), hint);
        None
    }

    /// Reports that the value names no `thing` among `choices`.
    pub fn refuse_name<'c, T>(
        self,
        thing: &str,
        choices: impl IntoIterator<Item = &'c str>,
    ) -> Option<T> {
        let typed = self.scalar().unwrap_or_default();
        self.report.add_with(self.line(), || {
            let hint = suggest(typed, choices.into_iter().take(MOST_CHOICES));
            (format!("there is no {thing} {}", quote(typed)), hint)
        });
        None
    }

    /// The text as written, if the value is neither a list nor a mapping. Reports nothing.
    pub fn scalar(self) -> Option<&'a str> {
        match &*self.node.value {
            Value::Scalar { text, .. } => Some(text),
            Value::List(_) | Value::Map(_) => None,
        }
    }

    /// Whether the value is a mapping that has `key`, in any case. Reports nothing.
    pub fn has_key(self, key: &str) -> bool {
        matches!(&*self.node.value, Value::Map(entries) if entries.iter().any(|(name, _)| name.eq_ignore_ascii_case(key)))
    }

    pub fn is_list(self) -> bool {
        matches!(*self.node.value, Value::List(_))
    }

    /// Reads a scalar with `parse`, and reports an error if that fails.
    pub fn parsed<T>(
        self,
        must_be: &str,
        hint: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Option<T> {
        self.scalar().and_then(parse).or_else(|| self.refuse(must_be, hint))
    }

    pub fn text(self) -> Option<String> {
        match self.scalar() {
            Some(text) if text.trim().is_empty() => self.refuse("text", "give it a value"),
            _ => self.verbatim(),
        }
    }

    fn verbatim(self) -> Option<String> {
        match self.scalar() {
            Some(text) if text.contains('\0') => self.refuse("free of NUL", "remove the `\\0`"),
            Some(text) => Some(text.into()),
            None => self.refuse("text", "put quotes around text that starts with `{` or `[`"),
        }
    }

    pub fn boolean(self) -> Option<bool> {
        let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
            "true" | "yes" => Some(true),
            "false" | "no" => Some(false),
            _ => None,
        };
        self.parsed("a boolean", "write `true` or `false`", parse)
    }

    pub fn number<T: FromStr + PartialOrd + Display>(self, range: RangeInclusive<T>) -> Option<T> {
        let must_be = format!("a whole number from {} to {}", range.start(), range.end());
        let parse = |text: &str| text.parse().ok().filter(|number| range.contains(number));
        self.parsed(&must_be, "write one in that range", parse)
    }

    /// Reads a positive duration, in milliseconds.
    pub fn duration(self) -> Option<u64> {
        let parse = |text| parse_duration(text).filter(|ms| *ms > 0);
        self.parsed("a positive duration", "write it like `30s`, `15m`, `2h` or `7d`", parse)
    }

    /// The items of a list. Messages call each of them `item`.
    pub fn items(self, item: &'static str, hint: &str) -> Option<Vec<Self>> {
        let Value::List(nodes) = &*self.node.value else { return self.refuse("a list", hint) };
        Some(nodes.iter().map(|node| Self { name: Name::Phrase(item), node, ..self }).collect())
    }

    /// Like `items`, but a value that is not a list counts as a list of one.
    pub fn one_or_many(self, item: &'static str) -> Vec<Self> {
        let nodes = match &*self.node.value {
            Value::List(nodes) => nodes,
            _ => std::slice::from_ref(self.node),
        };
        nodes.iter().map(|node| Self { name: Name::Phrase(item), node, ..self }).collect()
    }

    pub fn argv(self) -> Option<Vec<String>> {
        let line = self.scalar().filter(|line| line.len() <= 80).unwrap_or("...");
        let hint =
            format!("no shell is involved: write `[program, argument]`, or `[sh, -c, {line:?}]`");
        let arguments = self.items("an argument", &hint)?;
        let argv = read_all(arguments, Self::verbatim)?;
        if argv.first().is_none_or(|program| program.trim().is_empty()) {
            self.fault(format!("{} names no program", self.name()), "write `[program, argument]`");
            return None;
        }
        Some(argv)
    }

    /// The entries of a mapping whose keys the user chooses. Null counts as an empty mapping.
    pub fn entries(self, hint: &str) -> Option<Vec<(&'a str, Self)>> {
        let entry = |key: &'a str, node| (key, Self { name: Name::Key(key), node, ..self });
        match &*self.node.value {
            Value::Map(entries) => {
                Some(entries.iter().map(|(key, node)| entry(key, node)).collect())
            }
            _ if self.node.is_null() => Some(Vec::new()),
            _ => self.refuse("a mapping", hint),
        }
    }

    /// Reads a mapping that may have only `keys`, in upper or lower case.
    pub fn table(self, keys: &'static [&'static str]) -> Option<Table<'a>> {
        self.lenient_table(keys, self.report)
    }

    /// Like `table`, but unknown keys are reported to `unknown`.
    pub fn lenient_table(
        self,
        keys: &'static [&'static str],
        unknown: &Report,
    ) -> Option<Table<'a>> {
        let mut entries = self.entries(&format!("its keys are {}", name_all(keys)))?;
        let mut seen = BTreeSet::new();
        for (key, field) in &mut entries {
            match keys.iter().find(|known| known.eq_ignore_ascii_case(key)) {
                Some(known) if seen.insert(known) => *key = known,
                Some(known) => {
                    field.fault(format!("duplicate key `{known}`"), "keep one of the two")
                }
                None => unknown.add_with(field.line(), || {
                    let message = format!("unknown key {} in {}", quote(key), self.name());
                    (message, suggest(key, keys.iter().copied()))
                }),
            }
        }
        Some(Table { field: self, keys, entries })
    }
}

pub(super) struct Table<'a> {
    field: Field<'a>,
    keys: &'static [&'static str],
    entries: Vec<(&'a str, Field<'a>)>,
}

impl<'a> Table<'a> {
    /// A key without a value counts as left out.
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        debug_assert!(self.keys.contains(&key), "`{key}` is not among this table's keys");
        let (_, field) = self.entries.iter().find(|(name, _)| *name == key)?;
        (!field.node.is_null()).then_some(*field)
    }

    /// Whether `key` is there, even without a value.
    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|(name, _)| *name == key)
    }

    /// Reads the value of `key`. Returns `None` if the key is absent or its value is invalid.
    pub fn read<T>(&self, key: &str, read: impl FnOnce(Field<'a>) -> Option<T>) -> Option<T> {
        self.get(key).and_then(read)
    }

    /// Overwrites `setting` if the key has a good value.
    pub fn set<T, S: From<T>>(
        &self,
        key: &str,
        setting: &mut S,
        read: impl FnOnce(Field<'a>) -> Option<T>,
    ) {
        if let Some(value) = self.read(key, read) {
            *setting = value.into();
        }
    }

    pub fn require(&self, key: &'static str, hint: &str) -> Option<Field<'a>> {
        self.one_of(&[key], hint).map(|(_, field)| field)
    }

    /// The one key of `choices` that is present. Having none, or several, is an error.
    pub fn one_of(
        &self,
        choices: &[&'static str],
        hint: &str,
    ) -> Option<(&'static str, Field<'a>)> {
        let mut present = choices.iter().filter_map(|key| Some((*key, self.get(key)?)));
        let name = || self.field.name();
        match (present.next(), present.next()) {
            (Some(only), None) => return Some(only),
            (Some((first, _)), Some((second, field))) => {
                field.fault(format!("{} has both `{first}` and `{second}`", name()), "keep one");
            }
            (None, _) if choices.iter().any(|key| self.has_misspelt(key)) => {}
            (None, _) => {
                self.field.fault(format!("{} has no `{}`", name(), choices.join("` or `")), hint)
            }
        }
        None
    }

    /// Whether an unknown key, which has been reported, is probably meant for `key`.
    pub fn has_misspelt(&self, key: &str) -> bool {
        let mut unknown = self.entries.iter().filter(|(name, _)| !self.keys.contains(name));
        unknown.any(|(name, _)| {
            name.len() <= 2 * key.len()
                && strsim::normalized_damerau_levenshtein(&name.to_lowercase(), key) >= 0.5
        })
    }
}

/// Reads every field. Unlike `collect`, this goes on after an error, so that all are checked.
pub(super) fn read_all<'a, T>(
    fields: Vec<Field<'a>>,
    read: impl FnMut(Field<'a>) -> Option<T>,
) -> Option<Vec<T>> {
    let values: Vec<Option<T>> = fields.into_iter().map(read).collect();
    values.into_iter().collect()
}

fn name_all(keys: &[&str]) -> String {
    list(keys.iter().map(|key| quote(key)), keys.len())
}
