//! From a start to an image that has caught up: founding a cluster, or finding the one that exists.
//!
//! A cluster is founded only when every founder reports the same list and an empty disk. So a node
//! that has lost its disk can never begin a second history beside the first.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::Progress;
use super::line::Line;
use super::search::status;
use crate::config::Seed;
use crate::controller::ControllerError;
use crate::controller::hub::Hub;
use crate::controller::leader::directory_of;
use crate::controller::net::message::{Call, Status};
use crate::controller::net::{Link, LinkError};
use crate::controller::quorum::{Member, QuorumError, RaftId};
use crate::metadata::Address;
use crate::model::Guard;
use crate::runtime::unpinned;

/// The pause between two surveys grows from the one to the other.
const SURVEY_PAUSES: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(250)];

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error(
        "this node cannot join the quorum at {0}: {1}. Check log.dirs and the controller.quorum \
         settings"
    )]
    Refused(Seed, LinkError),
    #[error(
        "log.dirs holds a cluster's data, but its metadata is not in {}. Set metadata.log.dir, or \
         the first of log.dirs, to the directory that has it", .0.display()
    )]
    NoMetadata(PathBuf),
}

type Survey = Vec<(Seed, Result<Status, LinkError>)>;

pub async fn run(hub: &Hub) -> Result<(), ControllerError> {
    let mut routes = hub.route.subscribe();
    tokio::select! {
        biased;
        _ = routes.wait_for(Option::is_some) => {}
        Err(error) = look_around(hub) => return Err(error),
    }
    hub.waits_for("the metadata to catch up with the controller's".into());
    let (mut line, read) = (Line::default(), Call::Decide(0, Arc::default()));
    while line.ask(hub, &read).await.is_none() {
        unpinned::sleep(SURVEY_PAUSES[0]).await;
    }
    // Until then, stopping another voter could cost the quorum.
    hub.waits_for("its place in the quorum".into());
    drop(hub.is_seated.subscribe().wait_for(|&is| is).await);
    let config = &hub.config;
    if let Some(quorum) = &hub.quorum
        && !config.quorum.wants_vote
        && !config.controller_listeners.is_empty()
    {
        let (home, cluster) = (hub.home.clone(), hub.feed.image().cluster_id());
        let (node, directory) = (config.node_id, directory_of(quorum.id));
        let written =
            unpinned::blocking(move || home.write_meta_properties(cluster, node, directory));
        written.await.map_err(QuorumError::File)?;
    }
    hub.progress.send_replace(Progress::Joined);
    Ok(())
}

/// A sole voter needs nobody's consent, so it has to see for itself whether it is in the wrong place.
pub async fn vet_if_sole_voter(hub: &Hub) -> Result<(), JoinError> {
    if hub.is_sole_voter() {
        refuse_strangers(survey(hub).await, 1)?;
    }
    Ok(())
}

async fn look_around(hub: &Hub) -> Result<(), ControllerError> {
    let mut pause = SURVEY_PAUSES[0];
    // A single stranger is more likely to be in the wrong than this node.
    let enough = hub.config.quorum.seeds.len().div_ceil(2).max(1);
    while !hub.is_sole_voter() {
        let survey = refuse_strangers(survey(hub).await, enough)?;
        let own = hub.quorum.as_ref().map(|quorum| hub.status(quorum));
        let is_own = |status: &Status| status.hello.process == hub.greeter.hello().process;
        let only_itself = (survey.iter()).all(|(_, found)| found.as_ref().is_ok_and(is_own));
        match (&hub.quorum, own) {
            (Some(quorum), Some(own)) if own.is_empty => match founders(&own, &survey) {
                Ok(voters) => quorum.found(voters).await?,
                Err(reason) => hub.waits_for(reason),
            },
            (Some(quorum), _) if quorum.is_empty() && only_itself => {
                return Err(JoinError::NoMetadata(hub.config.metadata_log_dir.clone()).into());
            }
            _ => hub.waits_for(format!("the quorum to have a leader{}", troubles(&survey))),
        }
        unpinned::sleep(pause).await;
        pause = pause.mul_f64(1.2).min(SURVEY_PAUSES[1]);
    }
    Ok(())
}

async fn survey(hub: &Hub) -> Survey {
    let ask = async |seed: Seed| {
        let address = Address::from(&seed);
        let own = hub.quorum.as_ref().map(|quorum| hub.status(quorum));
        let found = match own.filter(|own| own.seat.member.address.as_ref() == Some(&address)) {
            Some(own) => Ok(own),
            None => status(hub, &mut Link::new(&hub.greeter, address)).await,
        };
        (seed, found)
    };
    join_all(hub.config.quorum.seeds.clone().into_iter().map(ask)).await
}

/// Fails if `enough` of the seeds are of another cluster or share no protocol version.
fn refuse_strangers(survey: Survey, enough: usize) -> Result<Survey, JoinError> {
    let is_strange = |e: &LinkError| matches!(e, LinkError::Cluster { .. } | LinkError::Version(_));
    let strangers = (survey.iter()).filter(|(_, found)| found.as_ref().is_err_and(is_strange));
    if strangers.count() < enough {
        return Ok(survey);
    }
    let mut errors = (survey.into_iter()).filter_map(|(seed, found)| Some((seed, found.err()?)));
    let (seed, error) = errors
        .find(|(_, error)| is_strange(error))
        .expect("it was counted");
    Err(JoinError::Refused(seed, error))
}

fn troubles(survey: &Survey) -> String {
    let trouble =
        |(seed, found): &(Seed, Result<_, _>)| Some(format!("; {seed}: {}", found.as_ref().err()?));
    survey.iter().filter_map(trouble).collect()
}

/// The voters, if it falls to this empty node to found the cluster now. Else what it waits for.
fn founders(own: &Status, survey: &Survey) -> Result<BTreeMap<RaftId, Member>, String> {
    let answers = || (survey.iter()).filter_map(|(seed, found)| Some((seed, found.as_ref().ok()?)));
    if answers().any(|(_, other)| !other.is_empty) {
        return Err(format!("the quorum to have a leader{}", troubles(survey)));
    }
    let list = |seeds: &[Seed]| Vec::from_iter(seeds.iter().map(Seed::to_string)).join(",");
    let mut nodes = BTreeSet::new();
    for (seed, other) in answers() {
        let node = other.hello.node;
        let fault = if other.seeds != own.seeds {
            let (theirs, ours) = (list(&other.seeds), list(&own.seeds));
            format!(
                "lists the founders as [{theirs}], and this node as [{ours}]. Make the lists equal"
            )
        } else if seed.node.is_some_and(|listed| listed != node) {
            format!("has node.id={node}. Correct that or controller.quorum.voters")
        } else if !nodes.insert(node) {
            format!("has node.id={node}, like another founder. Give each node an id of its own")
        } else {
            continue;
        };
        return Err(format!("the founders to agree: {seed} {fault}"));
    }
    if answers().count() < survey.len() && Guard::AllFounders.holds() {
        return Err(format!(
            "every founder of a new cluster to answer{}",
            troubles(survey)
        ));
    }
    // One is enough, and two could each have seen another disk of a third.
    let first = answers()
        .map(|(_, other)| other)
        .min_by_key(|other| other.hello.node);
    if let Some(first) = first.filter(|first| first.hello.process != own.hello.process) {
        return Err(format!("node {} to found the cluster", first.hello.node));
    }
    let seats = answers().map(|(_, other)| &other.seat).chain([&own.seat]);
    Ok(seats.map(|seat| (seat.id, seat.member.clone())).collect())
}
