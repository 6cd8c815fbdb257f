//! Golden bytes: inputs and events as they were encoded, each with what it meant.

use std::collections::BTreeSet;
use std::path::Path;

use assize_core::input::{Commit, Input};
use assize_projections::event::{Event, Fact, Subject};
use bincode::error::DecodeError;
use serde_json::{Value, json};

use super::variants::Variants;
use super::{ADD, RELEASED, REMAKE, by_hand, departure, read_lines, write_lines};

const FILE: &str = "samples.jsonl";

#[derive(Debug)]
pub enum Sample {
    Input(Input),
    Event(Event),
}

/// Spelt out here, so that a change to the log's own cannot go unnoticed.
fn layout() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<{ 1 << 20 }>()
}

impl Sample {
    fn decode(of: &str, bytes: &[u8]) -> Result<Self, DecodeError> {
        let (sample, used) = match of {
            "input" => {
                bincode::decode_from_slice(bytes, layout()).map(|(it, n)| (Self::Input(it), n))
            }
            _ => bincode::decode_from_slice(bytes, layout()).map(|(it, n)| (Self::Event(it), n)),
        }?;
        if used == bytes.len() {
            Ok(sample)
        } else {
            Err(DecodeError::Other("bytes are left over"))
        }
    }

    fn encode(&self) -> (&'static str, Vec<u8>) {
        match self {
            Self::Input(input) => ("input", bincode::encode_to_vec(input, layout()).unwrap()),
            Self::Event(event) => ("event", bincode::encode_to_vec(event, layout()).unwrap()),
        }
    }

    fn to_line(&self) -> Value {
        let (of, bytes) = self.encode();
        let hex = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        json!({ "of": of, "means": self.meaning(), "stored": hex })
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Input(input) => input.stimulus.name(),
            Self::Event(event) => event.fact.kind(),
        }
    }

    fn meaning(&self) -> Value {
        let Event { cause, fact } = match self {
            Self::Input(input) => return json!(input),
            Self::Event(event) => event,
        };
        let mut meaning = match fact {
            Fact::System(event) => json!(event),
            Fact::Ticket(_, event) => json!(event),
            Fact::Run(_, event) => json!(event),
            Fact::Refusal(_, event) => json!(event),
        };
        let key = if let Fact::Refusal(Subject::Key(key), _) = fact { Some(key) } else { None };
        meaning["about"] = json!([fact.ticket(), fact.run(), key]);
        meaning["cause"] = json!(cause);
        meaning
    }

    /// Each variant and type in it, with the word before: a quick guess at whether it shows
    /// anything that other samples do not.
    fn features(&self) -> Vec<String> {
        let text = format!("{self:?}").replace(r"\\", "").replace("\\\"", "");
        let code = text.split('"').step_by(2);
        let words = code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let words = Vec::from_iter(words.filter(|word| word.starts_with(char::is_alphabetic)));
        let pairs = words.windows(2).filter(|pair| pair[1].starts_with(char::is_uppercase));
        pairs.map(|pair| pair.join(" ")).collect()
    }
}

fn stored(line: &Value) -> (&str, Vec<u8>) {
    let hex = line["stored"].as_str().unwrap();
    let bytes = (0..hex.len()).step_by(2).map(|n| u8::from_str_radix(&hex[n..n + 2], 16).unwrap());
    (line["of"].as_str().unwrap(), bytes.collect())
}

fn read(line: &Value) -> Result<Sample, DecodeError> {
    let (of, bytes) = stored(line);
    Sample::decode(of, &bytes)
}

/// What some samples show between them.
#[derive(Default)]
struct Coverage {
    variants: Variants,
    features: BTreeSet<String>,
    /// A survey is slow, so only a sample whose features are new for its type gets one.
    surveyed: BTreeSet<(&'static str, String)>,
}

impl Coverage {
    /// Whether `sample` adds anything.
    fn add(&mut self, sample: &Sample) -> bool {
        let (features, before) = (sample.features(), self.size());
        let surveyed = self.surveyed.len();
        self.surveyed.extend(features.iter().map(|feature| (sample.name(), feature.clone())));
        if self.surveyed.len() == surveyed {
            return false;
        }
        let (of, bytes) = sample.encode();
        self.variants.survey(&bytes, |bytes| Sample::decode(of, bytes).err());
        self.features.extend(features);
        self.size() != before
    }

    fn size(&self) -> [usize; 3] {
        [self.features.len(), self.variants.enums(), self.variants.missing().len()]
    }
}

/// Appends the shortest samples that show something new, from `worlds` or written by hand.
pub fn add_missing(directory: &Path, worlds: &[Vec<Commit>]) {
    let (mut lines, mut coverage) = (read_lines(&directory.join(FILE)), Coverage::default());
    lines.iter().flat_map(read).for_each(|kept| _ = coverage.add(&kept));
    let mut samples = by_hand::samples();
    for commit in worlds.iter().flatten() {
        samples.push(Sample::Input(commit.input.clone()));
        samples.extend(commit.events.iter().cloned().map(Sample::Event));
    }
    samples.sort_by_cached_key(|sample| sample.encode().1.len());
    lines.extend(samples.iter().filter(|sample| coverage.add(sample)).map(Sample::to_line));
    write_lines(&directory.join(FILE), &lines);
}

#[test]
fn golden_bytes_mean_what_they_meant() {
    for (number, line) in (1..).zip(read_lines(&RELEASED.join(FILE))) {
        let fault = match read(&line) {
            Ok(sample) => departure(&line["means"], &sample.meaning()),
            Err(error) => Some(format!(" no longer decodes: {error}")),
        };
        let Some(fault) = fault else { continue };
        panic!(
            "{FILE}:{number}: the sample{fault}.\nIt meant {}\nA released variant is frozen. Put it \
             back, and add a new one at the end of its enum; give a new JSON field a default. \
             {REMAKE}.",
            line["means"]
        );
    }
}

#[test]
fn every_variant_has_golden_bytes() {
    let mut variants = Variants::default();
    for line in read_lines(&RELEASED.join(FILE)) {
        let (of, bytes) = stored(&line);
        variants.survey(&bytes, |bytes| Sample::decode(of, bytes).err());
    }
    assert!(variants.enums() > 40, "only {} enums were found; {ADD}", variants.enums());
    assert!(
        variants.missing().is_empty(),
        "there are no golden bytes for:\n  {}\nTo add them, {ADD}. That finds whatever the \
         simulator produces. For any that is still missing then, write a sample in \
         engine/src/format/by_hand.rs, and run it again.",
        variants.missing().join("\n  ")
    );
}
