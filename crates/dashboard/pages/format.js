// Amounts and times, in words.

const SIZES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
/** @type {Record<string, string>} */
const NAMES = { gpu: "GPU", cpu: "CPU", fpga: "FPGA" };
const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 6 });
const short = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {number} value */
export const number = (value) => exact.format(value);

/** @param {number} ratio */
export const percent = (ratio) => `${Math.round(ratio * 100)}%`;

/** @param {string | number} time */
export const date = (time) => clock.format(new Date(time));

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {string} path */
export const queueName = (path) => path.replace(/^root\./, "");

/** @param {string} resource */
export const resourceName = (resource) =>
  Object.hasOwn(NAMES, resource) ? `${NAMES[resource]}` : resource;

/** @param {string} resource */
export const resourceNames = (resource) =>
  resourceName(resource) + (Object.hasOwn(NAMES, resource) ? "s" : "");

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.max(Math.floor(Math.log2(bytes) / 10), 0), SIZES.length - 1);
  return `${number(Number((bytes / 1024 ** power).toFixed(1)))} ${SIZES[power]}`;
}

/**
 * @param {string} resource
 * @param {number} value
 */
export const amount = (resource, value) =>
  resource === "memory" && value ? size(value) : number(value);

/**
 * As in `0.5 GPU`.
 * @param {string} resource
 * @param {number} value
 */
export function quantity(resource, value) {
  if (resource === "memory") return size(value);
  return `${number(value)} ${value > 1 ? resourceNames(resource) : resourceName(resource)}`;
}

/** @param {Record<string, number>} amounts */
export function quantities(amounts) {
  const held = devicesFirst(Object.keys(amounts)).filter((resource) => amounts[resource]);
  return held.map((resource) => quantity(resource, amounts[resource] ?? 0)).join(", ");
}

/**
 * With memory in GiB-hours.
 * @param {string} resource
 * @param {number} value
 */
export function hours(resource, value) {
  const shown = resource === "memory" ? value / 2 ** 30 : value;
  if (!shown) return "–";
  return shown < 0.005 ? "<0.01" : short.format(shown);
}

/** @param {Iterable<string>} resources */
export function devicesFirst(resources) {
  /** @param {string} name */
  const rank = (name) => (name === "gpu" ? -1 : ["cpu", "memory"].indexOf(name) + 1);
  return [...new Set(resources)].sort(
    (one, other) => rank(one) - rank(other) || one.localeCompare(other),
  );
}

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  const [minutes, fullHours, days] = [
    Math.floor(whole / 60),
    Math.floor(whole / 3600),
    Math.floor(whole / 86400),
  ];
  if (days) return `${days} d` + (fullHours % 24 ? ` ${fullHours % 24} h` : "");
  if (fullHours) return `${fullHours} h` + (minutes % 60 ? ` ${minutes % 60} min` : "");
  return minutes ? `${minutes} min` : `${whole} s`;
}

/**
 * In seconds, by default until now.
 * @param {string} from
 * @param {string | null} [to]
 */
export const elapsed = (from, to) => ((to ? Date.parse(to) : Date.now()) - Date.parse(from)) / 1000;

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
