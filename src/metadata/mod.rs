//! Metadata records and the image they build.
//!
//! Plain data without I/O. The controller's thread applies records; the cores read the
//! published images.

mod acls;
mod image;
mod node;
mod partition;
mod quotas;
mod record;
mod topic;
mod users;
mod v1;

pub use acls::{Acls, Pattern};
pub use image::{Image, Misfit};
pub use node::{Address, FEATURES, Node, NodeState};
pub use partition::{Partition, Reassignment, Replica};
pub use quotas::{ClientQuota, QuotaEntity, QuotaKind, QuotaName, Quotas, Rate, Rates};
pub use record::{Change, Elections, METADATA_FORMAT, METADATA_FORMATS, Record, Resource};
pub use topic::{Removal, RemovedReplica, Topic, is_internal_topic};
pub use users::{Credential, User, UserRecord, Users};
