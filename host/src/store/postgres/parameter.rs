//! Statements' parameters. Nothing is prepared, so the database cannot be asked for their types.

use std::error::Error;
use std::sync::LazyLock;

use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{IsNull, Kind, ToSql, Type, to_sql_checked};

pub(super) type Parameters<'a> = &'a [&'a dyn Parameter];

/// The last two stand for any composite type of ours. Their OID of 0 has the database infer which, and from
/// version 14 on it compares the OIDs within a value only between built-in types.
static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| {
    let inferred = |kind| Type::new("record".into(), 0, kind, String::new());
    let record = inferred(Kind::Composite(Vec::new()));
    let scalars = [Type::BYTEA, Type::TEXT, Type::INT8, Type::INT4, Type::BOOL, Type::FLOAT8];
    let arrays = [Type::BYTEA_ARRAY, Type::TEXT_ARRAY, Type::INT8_ARRAY, Type::INT4_ARRAY];
    scalars.into_iter().chain(arrays).chain([record.clone(), inferred(Kind::Array(record))]).collect()
});

pub(super) trait Parameter: ToSql + Send + Sync {
    fn sql_type(&self) -> &'static Type;
}

impl<T: ToSql + Send + Sync> Parameter for T {
    fn sql_type(&self) -> &'static Type {
        // A value that is none of them fails its statement.
        TYPES.iter().find(|candidate| T::accepts(candidate)).unwrap_or(&Type::VOID)
    }
}

/// A value of a composite type: all its fields, in order.
#[derive(Debug, Default)]
pub(super) struct Record<'a>(Vec<Box<dyn Parameter + 'a>>);

impl<'a> Record<'a> {
    pub(super) fn with(mut self, field: impl Parameter + 'a) -> Self {
        self.0.push(Box::new(field));
        self
    }
}

impl ToSql for Record<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        out.put_i32(self.0.len().try_into()?);
        for field in &self.0 {
            let of = (**field).sql_type();
            out.put_u32(of.oid());
            out.put_i32(-1);
            let start = out.len();
            if let IsNull::No = field.to_sql_checked(of, out)? {
                let length = i32::try_from(out.len() - start)?;
                out[start - 4..start].copy_from_slice(&length.to_be_bytes());
            }
        }
        Ok(IsNull::No)
    }

    fn accepts(of: &Type) -> bool {
        matches!(of.kind(), Kind::Composite(_))
    }

    to_sql_checked!();
}
