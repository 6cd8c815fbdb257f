//! The macros that declare commands and their replies.

/// Declares the public types with which a rule replies.
///
/// A reply may have been kept by an earlier release, or come from its daemon. So a field that is
/// added to one needs `#[serde(default)]`, unless it is an `Option`.
macro_rules! replies {
    ($($reply:item)*) => {$(
        #[derive(Debug, Clone, serde::Serialize)]
        #[cfg_attr(feature = "wire", derive(serde::Deserialize, schemars::JsonSchema))]
        #[non_exhaustive]
        $reply
    )*};
}

/// Declares the enum of stored commands, and makes a struct of each variant that is marked
/// `as NameArgs`. That struct is what a client sends, so its fields are written only once.
///
/// `= value` after a field gives the struct's default for a type that has none of its own.
macro_rules! commands {
    (
        $(#[$attribute:meta])*
        pub enum $command:ident {$(
            $(#[$variant_attribute:meta])*
            $variant:ident $(as $args:ident)? $(($inner:ty))? $({$(
                $(#[$field_attribute:meta])*
                $field:ident: $type:ty $(= $default:expr)?,
            )*})?,
        )*}
    ) => {
        $(#[$attribute])*
        pub enum $command {$(
            $(#[$variant_attribute])*
            $variant $(($inner))? $({$($(#[$field_attribute])* $field: $type,)*})?,
        )*}

        /// The arguments of the commands that are stored as they are sent.
        #[cfg(feature = "wire")]
        #[doc(hidden)]
        pub mod args {
            use super::*;

            $(commands! {
                @args $variant $($args)?
                $({$($(#[$field_attribute])* $field: $type $(= $default)?,)*})?
            })*
        }
    };
    (@args $variant:ident $args:ident {
        $($(#[$attribute:meta])* $field:ident: $type:ty $(= $default:expr)?,)*
    }) => {
        #[doc = concat!("The arguments of [`Command::", stringify!($variant), "`].")]
        #[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $args {
            $($(#[$attribute])* pub $field: $type,)*
        }

        impl Default for $args {
            fn default() -> Self {
                Self { $($field: commands!(@default $($default)?),)* }
            }
        }
    };
    (@args $variant:ident $($stored_only:tt)?) => {};
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}
