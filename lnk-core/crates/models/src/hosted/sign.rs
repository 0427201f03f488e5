//! Letting a request in: with a key, with AWS's signature, or with a token from Google.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use gcp_auth::{CustomServiceAccount, TokenProvider};
use hyper::header::{HeaderMap, HeaderValue};
use link_plugin::describe;
use link_plugin::manifest::Dialect;
use lnk_agent::keys::{Signer, sensitive};
use lnk_agent::model::Signing;
use reqwest::Request;
use secrecy::ExposeSecret;
use tokio::sync::OnceCell;

use super::Hosted;

const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_TIMEOUT: Duration = Duration::from_secs(20);

pub enum SignError {
    /// The credentials are no good.
    Refused(String),
    /// Whoever gives out tokens cannot be reached.
    Unreachable(String),
}

/// Keeps Google's token for as long as that lasts.
#[derive(Default)]
pub struct Authorizer {
    google: OnceCell<Box<CustomServiceAccount>>,
}

impl Authorizer {
    /// Comes last, since a signature covers the address and the body.
    pub async fn authorize(&self, hosted: &Hosted, request: &mut Request) -> Result<(), SignError> {
        let key = hosted.credential.key.expose_secret();
        let proof = match &hosted.credential.signer {
            None => HeaderMap::new(),
            Some(Signer::Google { .. }) => self.google_token(key).await?,
            Some(Signer::Aws {
                key_id,
                session_token,
            }) => {
                let token = Some(session_token.expose_secret().to_owned());
                let token = token.filter(|it| !it.is_empty());
                let credentials = Credentials::new(key_id, key, token, None, "lnk");
                let signed = aws_signature(hosted, credentials, request);
                signed.map_err(|error| SignError::Refused(describe(&*error)))?
            }
        };
        let headers = request.headers_mut();
        headers.extend(hosted.credential.headers(&hosted.profile));
        headers.extend(proof);
        if hosted.dialect() == Dialect::AnthropicMessages {
            let version = headers.entry("anthropic-version");
            version.or_insert(HeaderValue::from_static("2023-06-01"));
        }
        Ok(())
    }

    async fn google_token(&self, key_file: &str) -> Result<HeaderMap, SignError> {
        let open = async || CustomServiceAccount::from_json(key_file).map(Box::new);
        // The parser's own message could quote the key.
        let unreadable = |_| SignError::Refused("the service account's key cannot be read".into());
        let account = self.google.get_or_try_init(open).await;
        let token = account.map_err(unreadable)?.token(&[GOOGLE_SCOPE]);
        match tokio::time::timeout(TOKEN_TIMEOUT, token).await {
            Ok(Ok(token)) => {
                let bearer = format!("Bearer {}", token.as_str());
                Ok(sensitive([("authorization", bearer)]))
            }
            // That is all that it says of a refusal.
            Ok(Err(gcp_auth::Error::Str(_))) => Err(SignError::Refused(
                "Google gave the service account no token".into(),
            )),
            Ok(Err(error)) => Err(SignError::Unreachable(describe(&error))),
            Err(_) => Err(SignError::Unreachable("no token came in time".into())),
        }
    }
}

fn aws_signature(
    hosted: &Hosted,
    credentials: Credentials,
    request: &Request,
) -> Result<HeaderMap, Box<dyn std::error::Error>> {
    let (Some(Signing::Aws(service)), Some(region)) = (&hosted.profile.signing, hosted.region())
    else {
        return Err("the provider takes no AWS credentials".into());
    };
    let identity = credentials.into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name(service)
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build()?;
    let body = request.body().and_then(reqwest::Body::as_bytes);
    let signable = SignableRequest::new(
        request.method().as_str(),
        request.url().as_str(),
        std::iter::empty(),
        SignableBody::Bytes(body.unwrap_or_default()),
    )?;
    let (instructions, _) = sign(signable, &parameters.into())?.into_parts();
    let headers = instructions.headers();
    Ok(sensitive(headers.map(|(name, value)| (name, value.into()))))
}
