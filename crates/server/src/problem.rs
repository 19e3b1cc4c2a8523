//! Failures, as RFC 9457 problems.

use std::fmt::Display;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use remit_api::PROOF_SCHEME;
use remit_core::{AdmitError, KeyError, Reason, VerifyError, text};
use remit_gate::GateError;

/// RFC 6750 has no challenge without a parameter.
pub(crate) const BEARER: &str = r#"Bearer realm="remit""#;

#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    pub(crate) detail: String,
    field: Option<String>,
    reason: Option<Reason>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl Display) -> Self {
        let detail = text::visible(&text::shorten(&detail.to_string(), 600)).into_owned();
        Self { status, detail, field: None, reason: None }
    }

    /// A field does not have the right form.
    pub(crate) fn malformed(field: &str, detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail).at(field)
    }

    /// A field has the right form, and a value that cannot be used.
    pub(crate) fn unfit(field: &str, detail: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail).at(field)
    }

    pub(crate) fn unauthorized(detail: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, detail)
    }

    /// What is another's gets the same answer as what does not exist.
    pub(crate) fn missing(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no such {what}"))
    }

    /// The cause may name files and keys, so it goes to the operator's log alone.
    pub(crate) fn unavailable(cause: impl Display) -> Self {
        tracing::error!(%cause, "the gate could not answer");
        let detail = "the gate could not answer, and has allowed nothing; its log has the cause";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail).because(Reason::GateUnavailable)
    }

    /// Names the field, unless the fault is not the request's.
    pub(crate) fn at(self, field: &str) -> Self {
        let field = self.status.is_client_error().then(|| text::shorten(field, 200).into_owned());
        Self { field: self.field.or(field), ..self }
    }

    pub(crate) fn because(self, reason: Reason) -> Self {
        Self { reason: Some(reason), ..self }
    }
}

impl From<GateError> for Problem {
    fn from(error: GateError) -> Self {
        match &error {
            GateError::Unknown(_) => Self::missing("receipt"),
            GateError::NoRequest(_) => Self::missing("request"),
            GateError::NoTenant(_) => Self::missing("tenant"),
            GateError::NotAdmitted(refusal) => {
                let reason = match **refusal {
                    AdmitError::Signature(VerifyError::InvalidSignature) => {
                        Some(Reason::InvalidSignature)
                    }
                    AdmitError::Signature(VerifyError::UntrustedSigner(_)) => {
                        Some(Reason::UntrustedSigner)
                    }
                    AdmitError::Widening(_) => Some(Reason::DelegationWideningDenied),
                    AdmitError::NotEligible(_) => Some(Reason::ReviewerNotEligible),
                    AdmitError::Lapsed(reason) => Some(reason),
                    _ => None,
                };
                Self { reason, ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, &error) }
            }
            GateError::Attest(refusal) => Self {
                reason: refusal.reason(),
                ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, &error)
            },
            GateError::KeyReused => Self::unfit("Idempotency-Key", error),
            GateError::Expired(_) | GateError::WholeLog => {
                Self::new(StatusCode::UNPROCESSABLE_ENTITY, error)
            }
            GateError::Ambiguous(_)
            | GateError::NotOpen(_)
            | GateError::NotAwaited
            | GateError::NotAllowed(_)
            | GateError::Untagged
            | GateError::NotUnknown(_)
            | GateError::AlreadyAnchored(_)
            | GateError::NameTaken => Self::new(StatusCode::CONFLICT, error),
            _ => Self::unavailable(error),
        }
    }
}

impl From<AdmitError> for Problem {
    fn from(error: AdmitError) -> Self {
        GateError::from(error).into()
    }
}

impl From<KeyError> for Problem {
    fn from(error: KeyError) -> Self {
        Self::unavailable(error)
    }
}

impl From<Problem> for remit_api::Problem {
    fn from(Problem { status, detail, field, reason }: Problem) -> Self {
        let (r#type, title) =
            ("about:blank".into(), status.canonical_reason().unwrap_or_default().into());
        Self { r#type, title, status: status.as_u16(), detail, field, reason }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (status, body) = (self.status, remit_api::Problem::from(self));
        let kind = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (status, kind, axum::Json(body)).into_response();
        let mut add =
            |name, value| response.headers_mut().append(name, HeaderValue::from_static(value));
        match status {
            StatusCode::UNAUTHORIZED => [BEARER, PROOF_SCHEME]
                .into_iter()
                .for_each(|scheme| _ = add(header::WWW_AUTHENTICATE, scheme)),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                _ = add(header::RETRY_AFTER, "1")
            }
            _ => {}
        }
        response
    }
}
