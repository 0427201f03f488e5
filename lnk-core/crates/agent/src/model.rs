//! Models, and the providers that serve them.

mod name;
mod profile;
mod quirks;
mod registry;
mod suggest;

pub use self::name::{BadModelName, BadProviderName, ModelName, Provider};
pub use self::profile::{ApiName, OwnPrice, Profile, Service, ServiceTerms, Signing};
pub use self::quirks::Quirks;
pub use self::registry::{ANY_MODEL, Addition, ProviderError, Providers};
pub use self::suggest::{Misnomer, provider_by_alias};
