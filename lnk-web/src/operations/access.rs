//! The page Access.

use std::path::PathBuf;

use lnk_agent::config::{Program, Secret, Service, Share, VariableName};
use lnk_agent::{Name, Report};
use lnk_chats::ServiceExt;
use lnk_core::connections::{self, ConnectOptions};
use lnk_core::secrets::SecretsError;
use lnk_core::tools::{Bearer, Server, ToolError};
use lnk_core::{Context, lifecycle, programs, secrets, settings, shares, skills, tools};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Operations, Outcome};
use crate::refusal::{AtField, Refusal, optional, parse, several};

#[derive(Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Operation {
    Connections,
    Connect {
        service: Service,
    },
    Disconnect {
        service: Service,
    },
    Skills,
    AddSkill {
        source: String,
    },
    UpdateSkill {
        name: String,
    },
    RemoveSkill {
        name: String,
    },
    Programs,
    AddPrograms {
        names: String,
    },
    RemoveProgram {
        name: String,
    },
    Secrets,
    /// The value is always typed, so that a saved one cannot be sent to another host.
    AddSecret {
        name: String,
        hosts: String,
        value: SecretString,
        query: String,
        read_only: bool,
    },
    RemoveSecret {
        name: VariableName,
    },
    Tools,
    AddTool {
        name: String,
        url: String,
        token: SecretString,
    },
    RemoveTool {
        name: Name,
    },
    Folders,
    AddFolder {
        path: String,
        read_only: bool,
    },
    RemoveFolder {
        path: PathBuf,
    },
    Network,
    SetNetwork {
        value: String,
    },
    SetHosts {
        value: String,
    },
    SetLocalHosts {
        value: String,
    },
}

impl Operations for Operation {
    async fn run(self, context: Context<'_>) -> Outcome {
        Ok(match self {
            Self::Connections => services(context).await?,
            Self::Connect { service } => {
                let options = ConnectOptions {
                    service,
                    owner: None,
                    group: None,
                    api_url: None,
                };
                let connected = connections::connect(context, options).await?;
                json!({"bot": connected.bot, "invitation": connected.invitation})
            }
            Self::Disconnect { service } => json!(connections::disconnect(context, service).await?),

            Self::Skills => {
                let all = skills::list(context).await?.into_iter();
                all.map(|skill| json!({"state": skill.state(), "skill": skill}))
                    .collect()
            }
            Self::AddSkill { source } => {
                json!(skills::add(context, source.trim()).await.at("source")?)
            }
            Self::UpdateSkill { name } => json!(skills::update(context, Some(&name)).await?),
            Self::RemoveSkill { name } => json!(skills::remove(context, &name)?),

            Self::Programs => json!(programs::list(context)?),
            Self::AddPrograms { names } => {
                let wanted: Vec<Program> = several("names", &names)?;
                json!(programs::add(context, &wanted).await.at("names")?)
            }
            Self::RemoveProgram { name } => json!(programs::remove(context, &name).await?),

            Self::Secrets => json!(secrets::list(context)?),
            Self::AddSecret {
                name,
                hosts,
                value,
                query,
                read_only,
            } => {
                let name = parse("name", &name)?;
                let secret = Secret {
                    hosts: several("hosts", &hosts)?,
                    query: optional("query", &query)?,
                    read_only,
                };
                let added = secrets::add(context, name, secret, Some(value)).await;
                json!(added.map_err(about_secret)?)
            }
            Self::RemoveSecret { name } => json!(secrets::remove(context, name).await?),

            Self::Tools => {
                let all = tools::list(context)?.into_iter();
                all.map(|(name, tool)| json!({"name": name, "server": tool.to_string()}))
                    .collect()
            }
            Self::AddTool { name, url, token } => {
                let name = parse("name", &name)?;
                let has_token = !token.expose_secret().trim().is_empty();
                let server = Server::Url {
                    url: parse("url", &url)?,
                    bearer: has_token.then_some(Bearer::Typed(token)),
                    headers: Vec::new(),
                };
                json!(
                    tools::add(context, name, server)
                        .await
                        .map_err(about_tool)?
                )
            }
            Self::RemoveTool { name } => json!(tools::remove(context, name).await?),

            Self::Folders => json!(shares::list(context)?),
            Self::AddFolder { path, read_only } => {
                let path = path.trim().into();
                json!(
                    shares::add(context, Share { path, read_only })
                        .await
                        .at("path")?
                )
            }
            Self::RemoveFolder { path } => json!(shares::remove(context, &path).await?),

            Self::Network => {
                let all = settings::get(context, None)?;
                let keys = ["network", "hosts", "local_hosts"].into_iter();
                keys.map(|key| (key, all[key].clone())).collect()
            }
            Self::SetNetwork { value } => settings::set(context, "network", &value)
                .await
                .at("value")?,
            Self::SetHosts { value } => set_list(context, "hosts", &value).await?,
            Self::SetLocalHosts { value } => set_list(context, "local_hosts", &value).await?,
        })
    }
}

/// Every chat service, with its connection if it has one.
async fn services(context: Context<'_>) -> Outcome {
    let connections = lifecycle::status(context).await?.status.connections;
    let services = Service::NAMES.iter().filter_map(|name| name.parse().ok());
    let shown = services.map(|service: Service| {
        let connection = connections.iter().find(|it| it.service == service);
        let connection = connection.map(|it| {
            let errors: Vec<&Report> = it.errors().collect();
            json!({"state": it.health.state, "summary": it.to_string(), "errors": errors})
        });
        json!({"service": service, "title": service.profile().title, "connection": connection})
    });
    Ok(shown.collect())
}

async fn set_list(context: Context<'_>, key: &str, typed: &str) -> Outcome {
    // JSON's list of strings is also TOML's.
    let list = Value::from(several::<String>("value", typed)?).to_string();
    settings::set(context, key, &list).await.at("value")
}

fn about_secret(error: SecretsError) -> Refusal {
    match error {
        SecretsError::NoHost => Refusal::at("hosts", error),
        SecretsError::Value(_) => Refusal::at("value", error),
        error => error.into(),
    }
}

fn about_tool(error: ToolError) -> Refusal {
    match error {
        ToolError::BadScheme => Refusal::at("url", error),
        ToolError::BadHeaderValue => Refusal::at("token", error),
        error => Refusal::at("name", error),
    }
}
