//! Stand-ins for the values that two brokers cannot share.
//!
//! An id becomes its rank in order of first sight, so replies still show which ids are the same.
//! Values that mean "none" stay as they are.

use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::{STARTED, text};

#[derive(Default)]
pub struct Aliases {
    port: u16,
    topic_ids: Vec<Uuid>,
    cluster_ids: Vec<StrBytes>,
    producer_ids: Vec<i64>,
    session_ids: Vec<i32>,
    member_ids: Vec<StrBytes>,
}

impl Aliases {
    pub fn new(port: u16) -> Self {
        Self {
            port,
            ..Self::default()
        }
    }

    pub fn port(&self, port: &mut i32) {
        if *port == i32::from(self.port) {
            *port = 1;
        }
    }

    pub fn clock(&self, timestamp: &mut i64) {
        if (STARTED.0..=bobbin::model::Timestamp::now().0).contains(timestamp) {
            *timestamp = 1;
        }
    }

    pub fn topic_id(&mut self, id: &mut Uuid) {
        if !id.is_nil() {
            *id = Uuid::from_u128(rank(&mut self.topic_ids, id) as u128);
        }
    }

    pub fn cluster_id(&mut self, id: &mut StrBytes) {
        if !id.is_empty() {
            *id = text(&format!("cluster {}", rank(&mut self.cluster_ids, id)));
        }
    }

    pub fn producer_id(&mut self, id: &mut i64) {
        if *id >= 0 {
            *id = rank(&mut self.producer_ids, id) as i64;
        }
    }

    pub fn member_id(&mut self, id: &mut StrBytes) {
        if !id.is_empty() {
            *id = text(&format!("member {:03}", rank(&mut self.member_ids, id)));
        }
    }

    pub fn session_id(&mut self, id: &mut i32) {
        if *id != 0 {
            *id = rank(&mut self.session_ids, id) as i32;
        }
    }
}

/// From 1.
fn rank<T: Clone + PartialEq>(seen: &mut Vec<T>, value: &T) -> usize {
    if !seen.contains(value) {
        seen.push(value.clone());
    }
    seen.iter().position(|other| other == value).unwrap() + 1
}
