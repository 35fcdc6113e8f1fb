//! A statement's parameters. Each knows its Postgres type, so that no round trip is spent asking.

use std::{error::Error, fmt::Debug, sync::Arc};

use bytes::BytesMut;
use chrono::{DateTime, SecondsFormat, Utc};
use serde::Serialize;
use tokio_postgres::types::{IsNull, Json, ToSql, Type, to_sql_checked};
use uuid::Uuid;

pub type Params<'a> = &'a [&'a dyn Param];

type Encoded = Result<IsNull, Box<dyn Error + Sync + Send>>;

pub trait Param: Sync + Debug {
    /// Needs no value, because a null and an empty array have a type too.
    fn declared() -> Type
    where
        Self: Sized;

    fn postgres_type(&self) -> Type;

    fn encode(&self, out: &mut BytesMut) -> Encoded;

    /// The value as SQL would spell it. It is for people to read, and is never sent.
    fn literal(&self) -> String;
}

/// Any value, sent as `jsonb`.
#[derive(Clone, Debug)]
pub struct Jsonb<T>(pub T);

macro_rules! typed {
    ($type:expr) => {
        fn declared() -> Type {
            $type
        }

        fn postgres_type(&self) -> Type {
            Self::declared()
        }
    };
}

macro_rules! scalars {
    ($($rust:ty: $postgres:ident, $literal:expr;)*) => {$(
        impl Param for $rust {
            typed!(Type::$postgres);

            fn encode(&self, out: &mut BytesMut) -> Encoded {
                self.to_sql(&Type::$postgres, out)
            }

            fn literal(&self) -> String {
                $literal(self)
            }
        }
    )*};
}

scalars! {
    bool: BOOL, ToString::to_string;
    i32: INT4, ToString::to_string;
    i64: INT8, ToString::to_string;
    &str: TEXT, quoted;
    String: TEXT, quoted;
    Uuid: UUID, quoted;
    serde_json::Value: JSONB, quoted;
    DateTime<Utc>: TIMESTAMPTZ, |at: &Self| quoted(at.to_rfc3339_opts(SecondsFormat::AutoSi, true));
}

fn quoted(value: impl ToString) -> String {
    format!("'{}'", value.to_string().replace('\'', "''"))
}

impl Param for Arc<str> {
    typed!(Type::TEXT);

    fn encode(&self, out: &mut BytesMut) -> Encoded {
        (&**self).encode(out)
    }

    fn literal(&self) -> String {
        quoted(self)
    }
}

impl<T: Serialize + Sync + Debug> Param for Jsonb<T> {
    typed!(Type::JSONB);

    fn encode(&self, out: &mut BytesMut) -> Encoded {
        Json(&self.0).to_sql(&Type::JSONB, out)
    }

    fn literal(&self) -> String {
        quoted(serde_json::to_string(&self.0).unwrap_or_else(|error| error.to_string()))
    }
}

impl<T: Param> Param for &T {
    typed!(T::declared());

    fn encode(&self, out: &mut BytesMut) -> Encoded {
        T::encode(self, out)
    }

    fn literal(&self) -> String {
        T::literal(self)
    }
}

impl<T: Param> Param for Option<T> {
    typed!(T::declared());

    fn encode(&self, out: &mut BytesMut) -> Encoded {
        self.as_ref().map_or(Ok(IsNull::Yes), |value| value.encode(out))
    }

    fn literal(&self) -> String {
        self.as_ref().map_or_else(|| "NULL".into(), T::literal)
    }
}

impl<T: Param> Param for &[T] {
    typed!(array_of(T::declared()));

    fn encode(&self, out: &mut BytesMut) -> Encoded {
        let elements: Vec<Bound> = self.iter().map(|element| Bound(element)).collect();
        elements.to_sql(&Self::declared(), out)
    }

    fn literal(&self) -> String {
        match self.is_empty() {
            true => "'{}'".into(),
            false => {
                format!("ARRAY[{}]", self.iter().map(T::literal).collect::<Vec<_>>().join(", "))
            }
        }
    }
}

impl<T: Param> Param for Vec<T> {
    typed!(array_of(T::declared()));

    fn encode(&self, out: &mut BytesMut) -> Encoded {
        Param::encode(&self.as_slice(), out)
    }

    fn literal(&self) -> String {
        Param::literal(&self.as_slice())
    }
}

fn array_of(element: Type) -> Type {
    match element {
        Type::BOOL => Type::BOOL_ARRAY,
        Type::INT4 => Type::INT4_ARRAY,
        Type::INT8 => Type::INT8_ARRAY,
        Type::TEXT => Type::TEXT_ARRAY,
        Type::UUID => Type::UUID_ARRAY,
        Type::JSONB => Type::JSONB_ARRAY,
        Type::TIMESTAMPTZ => Type::TIMESTAMPTZ_ARRAY,
        other => panic!("no parameter is an array of {other}"),
    }
}

/// A parameter as the driver takes it.
#[derive(Debug)]
pub(super) struct Bound<'a>(&'a dyn Param);

pub(super) fn bind<'a>(params: Params<'a>) -> Vec<(Bound<'a>, Type)> {
    params.iter().map(|param| (Bound(*param), param.postgres_type())).collect()
}

impl ToSql for Bound<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Encoded {
        self.0.encode(out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

/// The statement with its values in place. It is for people to read, and is never sent.
pub fn spelled(sql: &str, params: Params<'_>) -> String {
    let mut pieces = sql.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = piece[..piece.len() - rest.len()].parse::<usize>().ok();
        match number.and_then(|number| params.get(number.checked_sub(1)?)) {
            Some(param) => text + &param.literal() + rest,
            None => text + "$" + piece,
        }
    })
}
