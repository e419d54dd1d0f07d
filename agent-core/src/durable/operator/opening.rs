//! Opening a store that a person has named.

use crate::durable::store::{Store, StoreError, StoreErrorKind};

impl Store {
    /// **Feature `sqlite` or `postgres`.** Opens the store in this SQLite file or at this Postgres URL,
    /// for a tool that takes either. It fails if there is none, so a mistyped name makes no new store.
    pub async fn open_existing(address: &str) -> Result<Self, StoreError> {
        if address.contains("://") {
            #[cfg(feature = "postgres")]
            return Self::postgres_at(
                address,
                crate::durable::store::tables::postgres::IfMissing::Refuse,
            )
            .await;
            #[cfg(not(feature = "postgres"))]
            return Err(StoreErrorKind::Unsupported
                .because("a URL needs a program that is built with the feature `postgres`"));
        }
        let missing = |why: &dyn std::fmt::Display| {
            StoreErrorKind::NotFound.because(format_args!("{address}: {why}"))
        };
        let file = std::fs::metadata(address).map_err(|error| missing(&error))?;
        if file.len() == 0 {
            return Err(missing(&"the file is empty, so it is not a store"));
        }
        #[cfg(feature = "sqlite")]
        return Self::sqlite(address);
        #[cfg(not(feature = "sqlite"))]
        Err(StoreErrorKind::Unsupported
            .because("a file needs a program that is built with the feature `sqlite`"))
    }
}
