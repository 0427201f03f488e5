//! Files to and from Slack.

use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, LOCATION};
use serde_json::json;

use super::{BOT_TOKEN, Slack};
use crate::error::{Fault, Result};
use crate::message::{ChatAddress, File};
use crate::services::string;

const MAX_REDIRECTS: usize = 3;
/// Where Slack sends a download on to. Those addresses are signed, and need no token.
const FILE_DOMAINS: [&str; 2] = ["slack-files.com", "slack-edge.com"];

impl Slack {
    /// Slack itself shows a picture or plays a sound, going by the file.
    pub(super) async fn upload(&self, to: &ChatAddress, file: &File) -> Result<()> {
        let channel = self.channel(to).await?;
        let size = json!({"filename": file.name, "length": file.bytes.len()});
        let place = self.call("files.getUploadURLExternal", size).await?;
        let upload = self
            .web
            .elsewhere(Method::POST, string(&place["upload_url"]));
        self.web.download(upload.body(file.bytes.clone())).await?;
        let files = json!([{"id": place["file_id"], "title": file.name}]);
        let shared = json!({"files": files, "channel_id": channel, "thread_ts": to.thread});
        let completed = self.call("files.completeUploadExternal", shared);
        completed.await.map(drop)
    }

    pub(super) async fn fetch(&self, address: &str) -> Result<Vec<u8>> {
        let is_page = [".html", ".htm"].iter().any(|end| address.ends_with(end));
        let mut url = address.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.web.elsewhere(Method::GET, &url);
            if self.web.trusts(&url, "slack.com") {
                request = request.bearer_auth(self.web.token(BOT_TOKEN));
            } else if !FILE_DOMAINS.iter().any(|it| self.web.trusts(&url, it)) {
                return Err(Fault::rejected("it is kept outside Slack"));
            }
            let response = self.web.transfer(request).await?;
            let header = |name| response.headers().get(name)?.to_str().ok();
            let next = header(LOCATION).and_then(|next| response.url().join(next).ok());
            if let Some(next) = next.filter(|_| response.status().is_redirection()) {
                url = next.into();
            } else if !is_page
                && response.status().is_success()
                && header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html"))
            {
                return Err(Fault::rejected(
                    "Slack sent its sign-in page instead; the app may lack the scope files:read",
                ));
            } else {
                return self.web.contents(response).await;
            }
        }
        Err(Fault::rejected("Slack redirects its download too often"))
    }
}
