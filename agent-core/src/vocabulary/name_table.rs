//! Enums whose variants have fixed names. Printing, parsing, serde and the catalog all come from
//! one table.

use super::text::{one_line, quoted_list};

/// A string that is not one of the names of a [`Stage`](crate::Stage),
/// [`EventKind`](crate::EventKind) or the like.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "`{}` is not {what}; expected one of {}",
    one_line(found),
    quoted_list(expected.iter().copied())
)]
pub struct UnknownName {
    pub(crate) what: &'static str,
    pub(crate) found: String,
    pub(crate) expected: &'static [&'static str],
}

macro_rules! name_table {
    (
        $(#[$meta:meta])* $table:ident,
        $what:literal { $($(#[doc = $doc:literal])+ $variant:ident = $name:literal,)* }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum $table {
            $($(#[doc = $doc])+ $variant,)*
        }

        impl $table {
            /// Every variant.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name, as it is printed, parsed and serialized.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// What it means, in one sentence.
            pub const fn description(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!($($doc),+).trim_ascii(),)*
                }
            }
        }

        impl std::fmt::Display for $table {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $table {
            type Err = $crate::vocabulary::name_table::UnknownName;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(Self::Err {
                        what: $what,
                        found: name.to_owned(),
                        expected: &[$($name),*],
                    }),
                }
            }
        }

        impl serde::Serialize for $table {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $table {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let name = $crate::vocabulary::text::Name::deserialize(deserializer)?;
                name.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

pub(crate) use name_table;
