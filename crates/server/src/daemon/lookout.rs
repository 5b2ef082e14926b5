//! Deciding when the agent surveys its devices, so that an idle server never has to.
//!
//! It does so now and then while there are jobs, and before an answer that depends on it.

use std::collections::VecDeque;

use allot_agent::{Agent, LocalHost};
use allot_core::Time;
use allot_protocol::client::Ask;

use super::clients::Heard;
use crate::{ClientId, LOCAL};

#[derive(Default)]
pub(super) struct Lookout {
    /// What clients have said that waits for a survey, and until when at most.
    parked: VecDeque<(ClientId, Heard, Time)>,
}

impl Lookout {
    /// Returns what need not wait.
    pub(super) fn screen(
        &mut self,
        client: ClientId,
        heard: Heard,
        agent: &mut Agent<LocalHost>,
        now: Time,
    ) -> Option<Heard> {
        let needs_survey = match heard {
            Heard::Ask(_, Ask::Nodes | Ask::NodesFrom { first: LOCAL, .. } | Ask::Job(_)) => true,
            // It must not be told to wait for a device that has long been free.
            Heard::Ask(_, Ask::Submit(_)) => agent.has_passing_outage(),
            _ => false,
        };
        let behind =
            self.parked.iter().rfind(|(other, ..)| *other == client).map(|&(.., until)| until);
        if needs_survey {
            agent.survey(now);
        } else if behind.is_none() {
            return Some(heard);
        }
        let until = behind.max(agent.surveying_until()).unwrap_or(now);
        self.parked.push_back((client, heard, until));
        None
    }

    /// Call it once the server has heard all that the agent has to say.
    pub(super) fn release(
        &mut self,
        agent: &Agent<LocalHost>,
        now: Time,
    ) -> Option<(ClientId, Heard)> {
        let is_due =
            |(.., until): &(_, _, Time)| *until <= now || agent.surveying_until().is_none();
        let position = self.parked.iter().position(is_due)?;
        self.parked.remove(position).map(|(client, heard, _)| (client, heard))
    }

    pub(super) fn step(agent: &mut Agent<LocalHost>, has_jobs: bool, now: Time) {
        if has_jobs && agent.next_survey().is_some_and(|due| due <= now) {
            agent.survey(now);
        }
    }

    pub(super) fn poll_timeout(&self, agent: &Agent<LocalHost>, has_jobs: bool) -> Option<Time> {
        let parked = self.parked.iter().map(|&(.., until)| until);
        parked.chain(agent.next_survey().filter(|_| has_jobs)).min()
    }
}
