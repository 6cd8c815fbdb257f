//! Reads the records of format 1, which release 0.1 wrote, into today's types.
//!
//! Format 1 is bincode throughout: fields by position, variants by number, and the larger structs
//! as strings of JSON. Nothing writes it any more, and nothing outside this module knows of it.

mod layout;

use assize_core::input::Commit;
use assize_core::with_fields;
use assize_projections::Json;
use bincode::BorrowDecode;
use bincode::de::BorrowDecoder;
use bincode::error::DecodeError;
use serde::de::DeserializeOwned;

/// A commit that is decoded from format 1.
pub(crate) struct Format1(pub Commit);

impl<'de> BorrowDecode<'de, ()> for Format1 {
    fn borrow_decode<D: BorrowDecoder<'de, Context = ()>>(
        from: &mut D,
    ) -> Result<Self, DecodeError> {
        let (seq, node) = (read(from)?, BorrowDecode::borrow_decode(from)?);
        let commit = Commit::new(seq, node, read(from)?, read(from)?, read(from)?);
        Ok(Self(with_fields!(commit, { kept_answer: read(from)? })))
    }
}

/// The bytes that are being decoded.
trait Source<'de>: BorrowDecoder<'de, Context = ()> {}

impl<'de, D: BorrowDecoder<'de, Context = ()>> Source<'de> for D {}

/// A type that format 1 holds.
trait Stored: Sized {
    fn read<'de>(from: &mut impl Source<'de>) -> Result<Self, DecodeError>;
}

fn read<'de, T: Stored>(from: &mut impl Source<'de>) -> Result<T, DecodeError> {
    T::read(from)
}

fn read_json<'de, T: DeserializeOwned>(from: &mut impl Source<'de>) -> Result<T, DecodeError> {
    serde_json::from_str(BorrowDecode::borrow_decode(from)?)
        .map_err(|error| DecodeError::OtherString(error.to_string()))
}

impl<T: DeserializeOwned> Stored for Json<T> {
    fn read<'de>(from: &mut impl Source<'de>) -> Result<Self, DecodeError> {
        read_json(from).map(Self::new)
    }
}

impl<T: Stored> Stored for Option<T> {
    fn read<'de>(from: &mut impl Source<'de>) -> Result<Self, DecodeError> {
        bool::read(from)?.then(|| read(from)).transpose()
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn read<'de>(from: &mut impl Source<'de>) -> Result<Self, DecodeError> {
        (0..u64::read(from)?).map(|_| read(from)).collect()
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn read<'de>(from: &mut impl Source<'de>) -> Result<Self, DecodeError> {
        Ok((read(from)?, read(from)?))
    }
}

/// Implements [`Stored`] for `$name` with `$body`, which reads from `$from`.
macro_rules! stored {
    ($name:ty, |$from:ident| $body:expr) => {
        impl super::Stored for $name {
            fn read<'de>(
                $from: &mut impl super::Source<'de>,
            ) -> Result<Self, bincode::error::DecodeError> {
                $body
            }
        }
    };
}

/// Numbers, strings, and ids that are one string.
macro_rules! as_bincode {
    ($($name:ty),*) => { $(super::stored!($name, |from| bincode::Decode::decode(from));)* };
}

macro_rules! as_json {
    ($($name:ty),*) => { $(super::stored!($name, |from| super::read_json(from));)* };
}

macro_rules! structs {
    ($($name:ident { $($field:ident),* $(; $($newer:ident),*)? })*) => {$(
        super::stored!($name, |from| Ok(Self {
            $($field: super::read(from)?,)*
            $($($newer: Default::default(),)*)?
        }));
    )*};
}

macro_rules! enums {
    ($($name:ident {$(
        $number:literal => $variant:ident
        $(($($part:ident),*))?
        $({ $($field:ident),* $(; $($newer:ident),*)? })?,
    )*})*) => {$(
        super::stored!($name, |from| Ok(match super::read::<u32>(from)? {
            $($number => Self::$variant
                $(($({ let $part = super::read(from)?; $part }),*))?
                $({ $($field: super::read(from)?,)* $($($newer: Default::default(),)*)? })?,
            )*
            _ => return Err(bincode::error::DecodeError::Other("format 1 has no such variant")),
        }));
    )*};
}

use as_bincode;
use as_json;
use enums;
use stored;
use structs;
