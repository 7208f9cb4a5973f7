//! The macros that define a table of settings, and a setting with named choices.

/// Defines a struct whose fields are settings: `name: Type as Format`, with a doc comment and
/// perhaps `= default`. It gets `read_fields`, `Serialize`, and `Default` if each has one.
macro_rules! table {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[doc = $doc:literal])+ $vis:vis $field:ident: $type:ty as $format:ty = $default:expr,)+
        }
    ) => {
        table! {
            $(#[$attribute])*
            pub struct $name { $($(#[doc = $doc])+ $vis $field: $type as $format,)+ }
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }
    };
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[doc = $doc:literal])+ $vis:vis $field:ident: $type:ty as $format:ty,)+
        }
    ) => {
        $(#[$attribute])*
        pub struct $name {
            $($(#[doc = $doc])+ $vis $field: $type,)+
        }

        impl $name {
            #[allow(dead_code, reason = "only some tables need it")]
            pub(crate) const FIELD_NAMES: &[&str] = &[$(stringify!($field)),+];

            /// Overwrites each field that `table` has.
            fn read_fields(
                &mut self,
                table: &mut $crate::model::format::Table<'_>,
            ) -> Result<(), $crate::model::Invalid> {
                $(table.read_over::<$format>(stringify!($field), &mut self.$field)?;)+
                Ok(())
            }

            #[allow(dead_code, reason = "not every table is part of the admin API")]
            fn fields_schema() -> serde_json::Value {
                $crate::model::format::table_schema(&[$((
                    stringify!($field),
                    concat!($($doc),+),
                    <$format as $crate::model::format::Format>::schema(),
                )),+])
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap;
                let mut map = serializer.serialize_map(None)?;
                $(map.serialize_entry(
                    stringify!($field),
                    &<$format as $crate::model::format::Format>::write(&self.$field),
                )?;)+
                map.end()
            }
        }
    };
}

/// Defines an enum whose variants are written by name, in any case. It is its own format.
macro_rules! choices {
    (
        $(#[$attribute:meta])*
        pub enum $name:ident { $($(#[doc = $doc:literal])+ $variant:ident = $word:literal,)+ }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[doc = $doc])+ #[serde(rename = $word)] $variant,)+
        }

        impl $crate::model::format::Format for $name {
            type Typed = Self;

            fn read(
                value: &serde_json::Value,
                _: $crate::model::format::UnknownKeys,
            ) -> Result<Self, $crate::model::Invalid> {
                $crate::model::format::read_choice(value, &[$(($word, Self::$variant)),+])
            }

            fn write(choice: &Self) -> impl serde::Serialize {
                choice
            }

            fn schema() -> serde_json::Value {
                serde_json::json!({ "type": "string", "enum": [$($word),+] })
            }
        }
    };
}

/// Gives a type the OpenAPI schema that its table implies.
macro_rules! openapi_schema {
    ($name:ty) => {
        #[cfg(feature = "openapi")]
        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                serde_json::from_value(Self::fields_schema()).expect("formats give valid schemas")
            }
        }

        #[cfg(feature = "openapi")]
        impl utoipa::ToSchema for $name {}
    };
}

macro_rules! serialize_as_text {
    ($($name:ty),+) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    )+};
}
