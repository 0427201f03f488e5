//! A model at a provider: where a request for it goes, in what form, and how it is let in.

mod quirks;
mod sign;

use std::sync::Arc;

use link_plugin::manifest::Dialect;
use lnk_agent::keys::{Credential, Signer};
use lnk_agent::model::{Profile, Quirks, Signing};
use serde_json::Value;

pub(crate) use self::sign::{Authorizer, SignError};

#[derive(Debug, Clone, PartialEq)]
pub struct Hosted {
    pub profile: Arc<Profile>,
    pub credential: Credential,
    pub id: String,
}

impl Hosted {
    /// The API in which it is called.
    pub fn dialect(&self) -> Dialect {
        if self.credential.chat_only {
            Dialect::OpenaiChat
        } else {
            self.profile.api_of(&self.id).into()
        }
    }

    pub fn quirks(&self) -> &Quirks {
        self.profile.quirks_of(&self.id)
    }

    /// The variable by which the user replaces its key.
    pub fn key_variable(&self) -> &str {
        match self.credential.signer {
            Some(Signer::Aws { .. }) => Signing::AWS_SECRET,
            Some(Signer::Google { .. }) | None => self.profile.key_variable(),
        }
    }

    /// Whether it is Claude behind a Chat API that takes Claude's cache markers.
    pub fn takes_cache_markers(&self) -> bool {
        self.quirks().cache_markers && self.id.contains("claude")
    }

    /// The address of one of the API's endpoints, for this model.
    pub fn url(&self, endpoint: &str, is_streamed: bool) -> String {
        let endpoint = self.endpoint(endpoint, is_streamed);
        self.url_under(self.profile.path_of(&self.id), endpoint)
    }

    /// The address of a page that is the same for all of the provider's models.
    pub fn page_url(&self, page: &str) -> String {
        self.url_under(&self.profile.path, page)
    }

    /// Makes a request one that this provider takes. Doing so again changes nothing more.
    pub fn conform(&self, endpoint: &str, request: &mut Value) {
        let Some(fields) = request.as_object_mut() else {
            return;
        };
        if self.endpoint(endpoint, false).contains("{model}") {
            fields.shift_remove("model");
        } else {
            fields.insert("model".into(), self.profile.full_id(&self.id).into());
        }
        quirks::apply(self.quirks(), fields);
        // The role `developer` is OpenAI's own, and OpenRouter's.
        if self.dialect() == Dialect::OpenaiChat && !self.profile.name.is_original() {
            quirks::apply_to_chat(self.quirks(), fields);
        }
    }

    fn endpoint<'a>(&'a self, usual: &'a str, is_streamed: bool) -> &'a str {
        let Some(moved) = self.quirks().endpoints.get(usual) else {
            return usual;
        };
        let streamed = moved.streamed.as_ref().filter(|_| is_streamed);
        streamed.unwrap_or(&moved.whole)
    }

    fn region(&self) -> Option<&str> {
        let usual = self.profile.region.as_ref().map(|it| it.default.as_str());
        self.credential.region.as_deref().or(usual)
    }

    fn url_under(&self, path: &str, rest: &str) -> String {
        let project = match &self.credential.signer {
            Some(Signer::Google { project }) => project,
            Some(Signer::Aws { .. }) | None => "",
        };
        let path = format!("{path}{rest}")
            .replace("{region}", self.region().unwrap_or_default())
            .replace("{project}", project)
            .replace("{model}", &self.id.replace('/', "%2F"));
        format!("{}{path}", self.credential.url)
    }
}
