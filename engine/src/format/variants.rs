//! Which enums lie in some stored bytes, at any depth, and which of their variants.
//!
//! There is no list of them to forget. Each byte is spoilt in turn, and where that was a variant,
//! the decoder's complaint names the enum and all that it would have accepted.

use std::collections::{BTreeMap, BTreeSet};

use bincode::error::{AllowedEnumVariants, DecodeError};

/// The largest number that bincode stores in one byte. No enum has that many variants.
const NO_VARIANT: u8 = 250;

/// For each enum that was met, the variants that have not been.
#[derive(Default)]
pub struct Variants(BTreeMap<String, BTreeSet<String>>);

impl Variants {
    pub fn survey(&mut self, bytes: &[u8], complaint: impl Fn(&[u8]) -> Option<DecodeError>) {
        for at in 0..bytes.len() {
            if let Some(DecodeError::UnexpectedVariant { type_name, allowed, .. }) =
                complaint(&[&bytes[..at], &[NO_VARIANT]].concat())
            {
                let all = match *allowed {
                    // `None` holds nothing that could change.
                    _ if type_name.contains("Option<") => vec![1],
                    AllowedEnumVariants::Range { min, max } => (min..=max).collect(),
                    AllowedEnumVariants::Allowed(numbers) => numbers.into(),
                    _ => panic!("{type_name} allows {allowed:?}"),
                };
                let name = |number| format!("variant {number}, counting from 0,");
                self.meet(type_name.into(), all.into_iter().map(name), &name(bytes[at].into()));
            }
            if let Some(word) = word_at(bytes, at) {
                let spoilt = [&bytes[..at], b"?", &bytes[at + 1..]].concat();
                self.survey_name(word, complaint(&spoilt));
            }
        }
    }

    fn survey_name(&mut self, word: &str, complaint: Option<DecodeError>) {
        let Some(DecodeError::OtherString(complaint)) = complaint else { return };
        if complaint.starts_with("unknown variant") {
            let all = Vec::from_iter(complaint.split('`').skip(3).step_by(2).map(String::from));
            self.meet(format!("the enum of {}", all.join("|")), all.into_iter(), word);
        }
    }

    fn meet(&mut self, name: String, all: impl Iterator<Item = String>, variant: &str) {
        self.0.entry(name).or_insert_with(|| all.collect()).remove(variant);
    }

    pub fn enums(&self) -> usize {
        self.0.len()
    }

    pub fn missing(&self) -> Vec<String> {
        let of = |(name, unmet): (&String, &BTreeSet<String>)| {
            Vec::from_iter(unmet.iter().map(|variant| format!("{variant} of {name}")))
        };
        self.0.iter().flat_map(of).collect()
    }
}

/// The word that begins at `at`, if the byte before it is MessagePack's mark for a short string.
fn word_at(bytes: &[u8], at: usize) -> Option<&str> {
    let length = bytes[at.checked_sub(1)?].checked_sub(0xa0).filter(|length| *length < 32)?;
    let word = str::from_utf8(bytes.get(at..at + usize::from(length))?).ok()?;
    word.starts_with(|c: char| c.is_ascii_alphabetic()).then_some(word)
}

#[test]
fn a_variant_without_a_sample_is_found_however_deep_it_lies() {
    use assize_projections::Json;
    use assize_projections::event::{TicketKind, Verdict};

    type Stored = (u8, Option<Verdict>, Json<Vec<TicketKind>>);
    let layout = bincode::config::standard().with_limit::<1024>();
    let sample: Stored = (1, Some(Verdict::Pass), Json::new(vec![TicketKind::Review]));
    let (bytes, mut variants) = (bincode::encode_to_vec(sample, layout), Variants::default());
    variants
        .survey(&bytes.unwrap(), |it| bincode::decode_from_slice::<Stored, _>(it, layout).err());
    assert_eq!(
        variants.missing(),
        [
            "variant 1, counting from 0, of Verdict",
            "implementation of the enum of implementation|review"
        ]
    );
}
