//! Answering a registry's challenge: with the password, or with a token that the password buys.

use std::path::Path;

use lnk_net::sign_in::parameter;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::ExposeSecret;
use url::form_urlencoded;

use crate::credentials::{self, Credential};
use crate::error::RegistryError;
use crate::reference::Reference;
use crate::transport::{self, Transport};

#[derive(Clone, Copy)]
pub enum Access {
    Pull,
    Push,
}

pub struct SignIn<'a> {
    home: &'a Path,
    reference: &'a Reference,
    access: Access,
    /// Looked up at the first challenge, since a helper may ask for a passphrase. An error waits
    /// for a denial: a public artifact needs no credentials.
    saved: Option<Result<Option<Credential>, RegistryError>>,
    /// What the registry's token server issued last.
    issued: Option<Credential>,
}

impl<'a> SignIn<'a> {
    pub fn new(home: &'a Path, reference: &'a Reference, access: Access) -> Self {
        Self {
            home,
            reference,
            access,
            saved: None,
            issued: None,
        }
    }

    /// For a request to the registry itself.
    pub fn authorize(&self, request: RequestBuilder) -> RequestBuilder {
        match self.issued.as_ref().or(self.credential()) {
            Some(Credential::Password { user, secret }) => {
                request.basic_auth(user, Some(secret.expose_secret()))
            }
            Some(Credential::RegistryToken(token)) => request.bearer_auth(token.expose_secret()),
            Some(Credential::IdentityToken(_)) | None => request,
        }
    }

    /// `challenge` is a `WWW-Authenticate` header.
    pub async fn answer(
        &mut self,
        challenge: &str,
        transport: &mut Transport,
    ) -> Result<(), RegistryError> {
        if self.saved.is_none() {
            self.saved = Some(credentials::find(self.home, &self.reference.registry).await);
        }
        let scheme = challenge.split(' ').next().unwrap_or_default();
        let has_token = matches!(self.credential(), Some(Credential::RegistryToken(_)));
        if has_token || !scheme.eq_ignore_ascii_case("bearer") {
            return Ok(());
        }
        let response = transport::send(self.token_request(challenge, transport)?).await?;
        // OAuth answers 400 to a refresh token that has ended.
        if transport::is_denial(&response) || response.status() == StatusCode::BAD_REQUEST {
            return Err(self.denial());
        }
        let answer = transport::json(transport::successful(response).await?).await;
        let mut tokens = ["access_token", "token"].into_iter();
        let token = tokens.find_map(|name| answer[name].as_str().filter(|it| !it.is_empty()));
        let token = token.ok_or(RegistryError::BadAnswer("holds no token"))?;
        self.issued = Some(Credential::RegistryToken(token.into()));
        Ok(())
    }

    /// Why the registry has said no.
    pub fn denial(&mut self) -> RegistryError {
        let registry = self.reference.registry.clone();
        match self.saved.take() {
            Some(Err(error)) => error,
            Some(Ok(Some(_))) => RegistryError::Denied(registry),
            Some(Ok(None)) => RegistryError::NoCredentials(registry),
            None => RegistryError::Refused(StatusCode::FORBIDDEN.to_string()),
        }
    }

    fn credential(&self) -> Option<&Credential> {
        self.saved.as_ref()?.as_ref().ok()?.as_ref()
    }

    fn token_request(
        &self,
        challenge: &str,
        transport: &mut Transport,
    ) -> Result<RequestBuilder, RegistryError> {
        let realm = parameter(challenge, "realm");
        let realm = realm.ok_or(RegistryError::BadAnswer("names no token server"))?;
        let mut url = transport::join(&transport.base, realm)?;
        let actions = match self.access {
            Access::Pull => "pull",
            Access::Push => "pull,push",
        };
        let scope = format!("repository:{}:{actions}", self.reference.name);
        let mut fields = vec![("scope", scope.as_str())];
        fields.extend(parameter(challenge, "service").map(|service| ("service", service)));

        if let Some(Credential::IdentityToken(token)) = self.credential() {
            let form = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(fields)
                .append_pair("grant_type", "refresh_token")
                .append_pair("refresh_token", token.expose_secret())
                .append_pair("client_id", "lnk")
                .finish();
            let request = transport.request(Method::POST, &url)?.body(form);
            return Ok(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded"));
        }
        url.query_pairs_mut().extend_pairs(fields);
        let request = transport.request(Method::GET, &url)?;
        Ok(match self.credential() {
            Some(Credential::Password { user, secret }) => {
                request.basic_auth(user, Some(secret.expose_secret()))
            }
            _ => request,
        })
    }
}
