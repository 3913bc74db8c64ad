use std::fmt::{self, Display};
use std::iter;

use crate::bindings::exports::wasmstep::step::step::Failure;

/// What a step returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a step failed. `?` makes one from any error or text; such a failure is retried if the node says so.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    message: String,
    permanent: bool,
}

impl Error {
    /// A failure that another try might not meet.
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), permanent: false }
    }

    /// A failure that another try cannot help, so none is made.
    pub fn permanent(message: impl Display) -> Self {
        Self { message: message.to_string(), permanent: true }
    }

    /// Whether the host will skip the remaining tries.
    pub fn is_permanent(&self) -> bool {
        self.permanent
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

// `Error` is no `std::error::Error` itself, because this would then overlap with `From<T> for T`.
impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        let causes = iter::successors(Some(&*error), |error| error.source()).map(ToString::to_string);
        Self::new(causes.collect::<Vec<_>>().join(": "))
    }
}

impl From<Error> for Failure {
    fn from(Error { message, permanent }: Error) -> Self {
        Self { message, permanent }
    }
}
