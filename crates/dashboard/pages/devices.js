// Every node and device: who holds it, whether it works, and whether it is used.

/** @import { Schemas } from "./api.js" */
/** @import { Place } from "./place.js" */

import { allNodes, allQueues } from "./api.js";
import { h } from "./dom.js";
import { counted, devicesFirst, number, percent, resourceNames, sum } from "./format.js";
import { conditionOf, nodeCard, nodeSpot } from "./node.js";
import { empty, field, heading, legend, link, tabs, tile } from "./parts.js";
import { Teams, colour } from "./teams.js";

// With more nodes than these, each is a few squares.
const MOST_CARDS = 24;

/**
 * @param {Schemas["Node"]} node
 * @param {string} resource
 */
const devicesOf = (node, resource) =>
  node.resources.find(({ name }) => name === resource)?.devices ?? [];

/** @param {Place} place */
export async function devices(place) {
  const [all, teams] = await Promise.all([
    allNodes(),
    allQueues().then((queues) => new Teams(queues)),
  ]);
  const nodes = all.filter(({ name }) => !place.item || name === place.item);
  nodes.sort(byName);
  const kinds = devicesFirst(
    nodes.flatMap((node) => node.resources.filter((it) => it.devices.length).map((it) => it.name)),
  );
  const resource = kinds.find((kind) => kind === place.get("resource")) ?? kinds[0] ?? "";
  const title = place.item ? [link("/devices", "Devices"), " / ", place.item] : "Devices";
  if (!nodes.length) {
    const advice = "A machine joins with the command that this prints:";
    return [
      heading(title),
      empty(
        place.item ? "There is no such node" : "No node has joined",
        advice,
        "allot token create --agent",
      ),
    ];
  }

  const found = nodes.filter((node) => matches(node, resource, teams, place));
  const isMap = found.length > MOST_CARDS;
  /** @param {Schemas["Device"]} device */
  const isWanted = (device) => isChosen(device, teams, place);
  return [
    heading(
      title,
      kinds.length > 1 &&
        tabs(
          place,
          "resource",
          kinds.map((kind) => [kind, resourceNames(kind)]),
          resource,
        ),
      !place.item && field(place, "q", "Node, model, label or pool"),
    ),
    resource
      ? overview(nodes, resource, teams, place, isMap)
      : empty(
          "No device was found",
          "Tasks can still use CPUs and memory. To see what each plugin makes of a machine, run there:",
          "allot discover",
        ),
    !found.length && empty("No node matches", link(place.url.pathname, "Show them all")),
    isMap
      ? h(
          "div.card.map",
          { key: "map" },
          found.map((node) => nodeSpot(node, devicesOf(node, resource), teams, isWanted)),
        )
      : h(
          "div.nodes",
          { key: "cards" },
          found.map((node) => nodeCard(node, teams, isWanted, Boolean(place.item))),
        ),
  ];
}

const collator = new Intl.Collator("en", { numeric: true });

/**
 * @param {{ name: string }} one
 * @param {{ name: string }} other
 */
const byName = (one, other) => collator.compare(one.name, other.name);

/**
 * @param {Schemas["Node"]} node
 * @param {string} resource
 * @param {Teams} teams
 * @param {Place} place
 */
function matches(node, resource, teams, place) {
  const own = devicesOf(node, resource);
  const words = [node.name, node.label, node.pool, ...own.map((device) => device.model)];
  const isNamed = words.some((word) => word?.toLowerCase().includes(place.get("q").toLowerCase()));
  return (
    isNamed &&
    (!(place.get("show") || place.get("team")) || own.some((it) => isChosen(it, teams, place)))
  );
}

/**
 * @param {Schemas["Device"]} device
 * @param {Teams} teams
 * @param {Place} place
 */
function isChosen(device, teams, place) {
  const [show, team] = [place.get("show"), place.get("team")];
  return (
    (!show || conditionOf(device) === show) &&
    (!team || device.holders.some((it) => teams.of(it) === team))
  );
}

/**
 * @param {Schemas["Node"][]} nodes
 * @param {string} resource
 * @param {Teams} teams
 * @param {Place} place
 * @param {boolean} isMap
 */
function overview(nodes, resource, teams, place, isMap) {
  const all = nodes.flatMap((node) => devicesOf(node, resource));
  const conditions = all.map(conditionOf);
  const booked = sum(all.map((device) => device.booked));
  const measured = all.flatMap((device) => device.utilization ?? []);
  const left = sum(all.map((it) => (it.available && it.booked ? 1 - it.booked : 0)));
  /**
   * @param {string} label
   * @param {string} show
   * @param {string} note
   */
  const filter = (label, show, note) => {
    const [count, isOn] = [
      conditions.filter((it) => it === show).length,
      place.get("show") === show,
    ];
    const href = place.with({ show: isOn ? null : show });
    return tile(label, number(count), note, {
      href,
      class: count > 0 && show,
      "aria-current": isOn && "true",
    });
  };
  return [
    h(
      "div.tiles",
      { key: "tiles" },
      filter(
        `Free ${resourceNames(resource)}`,
        "free",
        `of ${number(all.length)}` + (left > 1e-9 ? `, and ${number(left)} in parts` : ""),
      ),
      tile(
        "Booked",
        percent(booked / all.length),
        `${number(booked)} on ${counted(nodes.length, "node")}`,
      ),
      measured.length
        ? tile(
            "Measured use",
            percent(sum(measured) / measured.length),
            `mean of ${number(measured.length)} that report it`,
          )
        : tile("Measured use", "–", "none reports it"),
      filter("Held but idle", "idle", "for a minute or more"),
      filter("Out of service", "out", "faulty, drained or taken"),
    ),
    h(
      "div.keys",
      { key: "keys" },
      teamKeys(all, teams, place),
      isMap &&
        legend([
          ["free", "free"],
          ["idle", "held but idle"],
          ["out", "out"],
        ]),
    ),
  ];
}

/**
 * @param {Schemas["Device"][]} all
 * @param {Teams} teams
 * @param {Place} place
 */
function teamKeys(all, teams, place) {
  const held = teams.totals(all.flatMap((device) => device.holders));
  const keys = [...held].map(([name, total]) => ({ name, total })).sort(byName);
  const links = keys.map(({ name, total }) => {
    const isOn = place.get("team") === name;
    const props = {
      key: name,
      href: place.with({ team: isOn ? null : name }),
      "aria-current": isOn && "true",
    };
    return h(
      "a",
      props,
      h("i.swatch", { style: { "--colour": colour(name) } }),
      name,
      h("b", null, number(total)),
    );
  });
  return h("nav.teams", { "aria-label": "Teams" }, links);
}
