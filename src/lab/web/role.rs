//! Who is at the page. The address that a request came to decides.

use axum::{extract::FromRequestParts, http::request::Parts};

use crate::http::Problem;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Teacher,
    Student,
}

/// Proof that the request did not come by the student link.
pub struct Teacher;

impl<S: Sync> FromRequestParts<S> for Teacher {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        match parts.extensions.get() {
            Some(Role::Teacher) => Ok(Self),
            _ => Err(Problem::forbidden("the student link does not allow this")),
        }
    }
}
