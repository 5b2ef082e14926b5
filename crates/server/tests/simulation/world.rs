//! The schedule: who gets on next, and what goes wrong.

use std::time::Duration;

use allot_config::{Config, ConfigFile};
use allot_core::{Change, Loss};
use allot_protocol::client::Ask;
use allot_protocol::token::Secret;
use allot_server::Denial;
use tempfile::TempDir;

use crate::head::{self, Head};
use crate::machine::Handle;
use crate::remote::Remote;
use crate::trace::{self, Run, any, millis, note, one_in};
use crate::users::Users;
use crate::witness::Witness;

pub(crate) const NODES: [&str; 3] = [head::NAME, "east", "west"];
/// With their limits in GPUs and CPUs.
pub(crate) const QUEUES: [(&str, u32, u32); 3] = [("a", 6, 12), ("b", 3, 12), ("c", 6, 6)];
const MOST_JOBS: usize = 10;
/// For all jobs to finish once nothing goes wrong any more.
const PATIENCE: Duration = Duration::from_secs(900);

#[derive(Clone, Copy, Debug)]
enum Fault {
    ServerCrash,
    Upgrade,
    Reload,
    AgentCrash,
    Reset,
    Partition,
    /// An admin forgets a node that is only cut off.
    WriteOff,
    KeeperKill,
    Reboot,
    /// By a machine with the same name and an empty disk.
    Replacement,
    ClockJump,
    BadGpu,
    Rival,
    NoProcesses,
    FullDisk,
}

pub(crate) struct World {
    folder: TempDir,
    config: Config,
    machine: Handle,
    head: Option<Head>,
    remotes: [Remote; 2],
    users: Users,
    witness: Witness,
}

impl World {
    /// Returns a digest of all that happened.
    pub(crate) fn run(seed: u64, events: u64) -> u64 {
        // In memory, a sync takes no time.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let run = Run::begin(seed);
        let mut world = Self {
            config: configure(&folder, ""),
            folder,
            machine: Handle::new(head::NAME),
            head: None,
            remotes: [NODES[1], NODES[2]].map(Remote::new),
            users: Users::default(),
            witness: Witness::default(),
        };
        world.users.ask_for_token();
        // Each run leaves some kinds out, or the gravest would hide the others.
        let (faults, rarity) = (choose_faults(), any(&[15, 40, 120]));
        while trace::events() < events {
            if one_in(rarity) {
                world.inflict(any(&faults));
            }
            world.work();
            world.tick();
        }
        world.finish();
        run.digest()
    }

    fn work(&mut self) {
        let jobs = self.head.as_ref().map(|head| head.server.scheduler().job_count());
        if jobs.is_some_and(|count| count < MOST_JOBS) && one_in(12) {
            self.users.submit(&mut self.witness);
        } else if one_in(20) {
            self.users.meddle(&mut self.witness);
        } else if one_in(100) {
            any(&self.machines()).0.borrow_mut().mend();
        }
    }

    fn tick(&mut self) {
        trace::pass(if one_in(40) { millis(0..1500) } else { millis(0..25) });
        for machine in self.machines() {
            machine.0.borrow_mut().keep_time(&mut self.witness);
        }
        let mut actors = [0, 1, 2, 3, 4, 5];
        fastrand::shuffle(&mut actors);
        for actor in actors.into_iter().filter(|_| !one_in(4)) {
            match actor {
                0..3 => self.machines()[actor].0.borrow_mut().work(&mut self.witness),
                3 | 4 => self.turn_remote(actor - 3),
                _ => self.turn_head(),
            }
        }
    }

    fn turn_head(&mut self) {
        match &mut self.head {
            Some(head) => {
                let turn = head.turn(&mut self.users, &mut self.witness);
                if turn.is_err() {
                    self.stop_head(false);
                }
            }
            None if one_in(8) => {
                note(head::NAME, "server starts", ());
                let store = self.folder.path().join("store.db");
                self.head = Some(Head::start(&self.machine, &store, &self.config));
            }
            None => {}
        }
    }

    fn stop_head(&mut self, is_orderly: bool) {
        if let Some(head) = self.head.take() {
            note(head::NAME, "server ends", is_orderly);
            head.die(is_orderly);
            self.users.lose_server();
        }
    }

    fn turn_remote(&mut self, index: usize) {
        let remote = &mut self.remotes[index];
        if one_in(10) {
            remote.start();
        }
        remote.turn();
        if let Some(head) = self.head.as_mut().filter(|head| head.server.is_ready())
            && let Some(token) = &self.users.agents_token
            && remote.wants_to_call()
            && one_in(4)
        {
            match head.admit(token, remote) {
                Err(Denial::NameTaken(node)) if one_in(5) => {
                    self.users.ask_as_root(Ask::Forget(node));
                }
                // Until now tasks may have been sent there, and none can be known not to have begun.
                Ok(()) if std::mem::take(&mut remote.has_rebooted) => {
                    self.witness.see_loss(Loss::Reboot);
                }
                Ok(()) | Err(Denial::NameTaken(_)) => {}
                Err(denial) => panic!("promise 2: {denial}"),
            }
        }
    }

    fn inflict(&mut self, fault: Fault) {
        let place = match fault {
            Fault::ServerCrash | Fault::Upgrade | Fault::Reload => 0,
            Fault::AgentCrash
            | Fault::Reset
            | Fault::Partition
            | Fault::WriteOff
            | Fault::Replacement => any(&[1, 2]),
            _ => any(&[0, 1, 2]),
        };
        note(NODES[place], "suffers", fault);
        let machine = self.machines()[place].0.clone();
        let remote = &mut self.remotes[place.saturating_sub(1)];
        match fault {
            Fault::ServerCrash => {
                self.head.iter_mut().for_each(|head| head.fuse = Some(fastrand::u32(..40)));
            }
            Fault::Upgrade => self.stop_head(true),
            Fault::Reload => self.reload(""),
            Fault::AgentCrash => remote.crash(),
            Fault::Reset => remote.reset(),
            Fault::Partition => remote.cut_off(millis(0..any(&[2000, 20_000]))),
            Fault::WriteOff => {
                remote.reset();
                remote.cut_until = remote.cut_until.max(trace::now() + millis(0..4000));
                self.users.ask_as_root(Ask::Forget(NODES[place].into()));
            }
            Fault::KeeperKill => machine.borrow_mut().kill_keeper(&mut self.witness),
            Fault::Reboot | Fault::Replacement => {
                if let Fault::Replacement = fault {
                    remote.key = Secret::random();
                }
                if place == 0 {
                    self.stop_head(false)
                } else {
                    remote.has_rebooted = true;
                    remote.crash()
                }
                machine.borrow_mut().reboot(&mut self.witness);
                if let Fault::Replacement = fault {
                    machine.borrow_mut().lose_disk();
                }
                self.witness.see_loss(Loss::Reboot);
            }
            Fault::ClockJump => machine.borrow_mut().set_clock(),
            Fault::BadGpu => machine.borrow_mut().break_gpu(),
            Fault::Rival => machine.borrow_mut().lend_gpu(),
            Fault::FullDisk => machine.borrow_mut().is_disk_full = true,
            Fault::NoProcesses => machine.borrow_mut().is_out_of_processes = true,
        }
    }

    fn reload(&mut self, more: &str) {
        self.config = configure(&self.folder, more);
        if let Some(head) = self.head.as_mut().filter(|head| head.server.is_ready()) {
            head.reload(self.config.clone());
        }
    }

    /// Mends everything. Then no job may be left, and no trace of any.
    fn finish(&mut self) {
        note(head::NAME, "all is mended", ());
        self.head.iter_mut().for_each(|head| head.fuse = None);
        self.machines().iter().for_each(|machine| machine.0.borrow_mut().mend());
        self.until("promise 5: every job finishes", |world| {
            let Some(head) = &world.head else { return false };
            let is_over = world.users.is_content() && !head.server.has_unfinished_jobs();
            if !is_over && one_in(300) {
                NODES.iter().for_each(|node| world.users.resume(node));
                let jobs = head.server.scheduler().jobs().filter(|job| job.held);
                let jobs = jobs.map(|job| job.id).collect();
                world.users.ask_as_root(Ask::Change { jobs, changes: vec![Change::Held(false)] });
            }
            is_over
        });
        self.until("nothing is left behind", |world| {
            world.remotes.iter().all(Remote::is_idle)
                && world.machines().iter().all(|machine| machine.0.borrow().is_tidy())
        });
        self.stop_head(false);
        self.witness.jobs().for_each(|job| self.users.ask_for_tasks(job));
        self.until("every job is reported", |world| world.users.is_content());
        self.witness.conclude();

        // No id may come back when its job has been deleted.
        self.reload("history.keep_jobs = 0");
        (0..100).for_each(|_| self.tick());
        self.stop_head(false);
        (0..3).for_each(|_| self.users.submit(&mut self.witness));
        self.until("the last jobs are accepted", |world| world.users.is_content());
    }

    fn until(&mut self, what: &str, is_so: impl Fn(&mut Self) -> bool) {
        let limit = trace::now() + PATIENCE;
        while !is_so(self) {
            if limit < trace::now() {
                self.head.iter().for_each(Head::note_jobs);
                panic!("it is not so that {what}");
            }
            self.tick();
        }
    }

    fn machines(&self) -> [Handle; 3] {
        [&self.machine, &self.remotes[0].machine, &self.remotes[1].machine].map(Handle::clone)
    }
}

fn choose_faults() -> Vec<Fault> {
    use Fault::*;
    let common = [ServerCrash, ServerCrash, ServerCrash, AgentCrash, AgentCrash, Reset, Partition];
    let rare = [
        Upgrade,
        Reload,
        WriteOff,
        KeeperKill,
        Reboot,
        Replacement,
        ClockJump,
        BadGpu,
        Rival,
        FullDisk,
        NoProcesses,
    ];
    let common = common.into_iter().filter(|_| !one_in(4));
    common.chain(rare.into_iter().filter(|_| one_in(2))).chain([Reset]).collect()
}

/// Guarantees change from one reload to the next. Limits do not, since tasks outlast them.
fn configure(folder: &TempDir, more: &str) -> Config {
    let queues = QUEUES.map(|(name, gpus, cpus)| {
        let (guarantee, limit) = (fastrand::u8(..4), format!("{{ gpu = {gpus}, cpu = {cpus} }}"));
        format!(
            "[[queue]]\nname = '{name}'\nguarantee = {{ gpu = {guarantee} }}\nlimit = {limit}\n"
        )
    });
    let path = folder.path().join("allot.toml");
    std::fs::write(&path, format!("{more}\n{}", queues.concat())).unwrap();
    ConfigFile::read(&path).unwrap().config
}
