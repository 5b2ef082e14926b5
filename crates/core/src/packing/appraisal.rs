//! The mix, turned into tables for each kind, so that weighing a node need not look at any shape.

use std::collections::BTreeMap;

use super::DEVICE;
use super::mix::Mix;
use super::pressure::Sizes;
use super::stranding::Stranding;
use super::worth::{self, Shares, Worth};
use crate::vacancies::{FULL, Kind, Vacancies, percent};
use crate::{Amount, Request, Resource};

#[derive(Debug)]
pub(super) struct Appraisal {
    /// For each kind that has devices.
    pub(super) kinds: Vec<Option<Tables>>,
    /// For each market.
    pub(super) sizes: Vec<Sizes>,
}

#[derive(Debug)]
pub(super) struct Tables {
    pub(super) market: usize,
    pub(super) worth: Worth,
    /// What its devices cost extra, of [`DEVICE`], because some requests can use few others.
    pub(super) premium: i64,
    cpu: Stranding,
    memory: Stranding,
}

/// A shape of the mix, as it would run on one kind.
#[derive(Clone, Copy)]
struct Use<'a> {
    request: &'a Request,
    weight: u64,
    /// Of each device, in percent.
    share: u8,
    count: u64,
}

/// What the mix wants of one kind.
#[derive(Default)]
struct Wants<'a> {
    uses: Vec<Use<'a>>,
    /// The demand that depends on it, each shape's times the devices that it cannot use for each
    /// one that it can.
    dependent: u128,
}

impl Appraisal {
    pub(super) fn new(mix: &Mix, vacancies: &Vacancies) -> Self {
        let kinds = vacancies.kinds();
        let mut appraisal = Self { kinds: kinds.iter().map(|_| None).collect(), sizes: Vec::new() };
        (0..vacancies.markets().len()).for_each(|market| appraisal.add_market(market, mix, kinds));
        appraisal
    }

    fn add_market(&mut self, market: usize, mix: &Mix, kinds: &[Kind]) {
        let is_own = |&kind: &usize| kinds[kind].market == market && kinds[kind].devices.is_some();
        let own: Vec<_> = (0..kinds.len()).filter(is_own).collect();
        let supply: u64 = own.iter().map(|&kind| kinds[kind].supply).sum();
        let mut wants: Vec<_> = kinds.iter().map(|_| Wants::default()).collect();
        let (mut sizes, mut all) = (BTreeMap::new(), 0);
        let most = own.iter().map(|&kind| kinds[kind].devices_per_node() as u64).max();
        for (request, weight) in mix.shapes() {
            let on = |&kind: &usize| Some((kind, Use::on(&kinds[kind], request, weight)?));
            let uses: Vec<_> =
                own.iter().filter_map(on).filter(|(_, used)| Some(used.count) <= most).collect();
            let Some(demand) = uses.iter().map(|(_, used)| used.demand()).min() else { continue };
            let usable: u64 = uses.iter().map(|&(kind, _)| kinds[kind].supply).sum();
            all += demand;
            *sizes.entry(uses[0].1.count as u32).or_default() += demand;
            for (kind, used) in uses {
                wants[kind].uses.push(used);
                wants[kind].dependent +=
                    u128::from(demand) * u128::from(supply - usable) / u128::from(usable);
            }
        }
        let part = |demand: u128| {
            (demand * DEVICE as u128 / u128::from(all.max(1))).min(DEVICE as u128) as i64
        };
        // Kinds mostly see the same shares, and pricing those is the dear step.
        let mut priced = BTreeMap::new();
        for &kind in &own {
            let Wants { uses, dependent } = &wants[kind];
            let worth = priced.entry(shares(uses)).or_insert_with_key(Worth::new).clone();
            let [cpu, memory] = [Resource::Cpu, Resource::Memory].map(|host| {
                Stranding::new(
                    uses.iter().map(|u| (u.request.amount(&host), u.takes(&worth), u.demand())),
                )
            });
            // Squared, since a kind that is half taken by those who need it is seldom short.
            let premium = part(*dependent).pow(2) / DEVICE;
            self.kinds[kind] = Some(Tables { market, worth, premium, cpu, memory });
        }
        let several =
            sizes.range(2..).map(|(&size, &demand): (_, &u64)| (size, part(demand.into())));
        self.sizes.push(several.collect());
    }
}

impl Tables {
    /// How much of this worth of devices would lie idle with only so many CPUs and so much memory.
    #[inline]
    pub(super) fn stranded(&self, devices: i64, cpu: Amount, memory: Amount) -> i64 {
        let (one, other) = (self.cpu.part(cpu, devices), self.memory.part(memory, devices));
        devices * (one + other - one * other / DEVICE) / DEVICE
    }
}

impl<'a> Use<'a> {
    fn on(kind: &Kind, request: &'a Request, weight: u64) -> Option<Self> {
        let demand = kind.demand(request)?;
        let has_all = request.demands.keys().all(|r| !kind.layout.range(r).is_empty());
        (has_all && kind.zone.takes(request)).then_some(())?;
        let share = percent(kind.share(demand)?).max(1);
        Some(Self { request, weight, share, count: demand.least().rounded_up() })
    }

    fn demand(&self) -> u64 {
        self.weight * u64::from(self.share) * self.count
    }

    /// A share uses up at least itself, and more if the rest of its device is worth little.
    fn takes(&self, worth: &Worth) -> i64 {
        worth.loss(FULL, self.share).max(worth::of_percent(self.share)) * self.count as i64
    }
}

fn shares(uses: &[Use<'_>]) -> Shares {
    let mut shares = [0; _];
    let parts = uses.iter().filter(|used| used.share < FULL);
    parts.for_each(|used| shares[usize::from(used.share)] += used.weight);
    shares
}
