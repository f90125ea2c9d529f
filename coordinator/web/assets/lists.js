// SPDX-License-Identifier: MIT
// The tables of the live page: jobs, hosts and what has been captured.

const LIST_ROWS = 25; // until more are asked for
const TIMELINE_LOOKS = {
  healthy: ["tint2", "✓", "healthy"],
  slow: ["suspect", "~", "slow"],
  stalled: ["suspect", "‖", "stalled"],
  hung: ["culprit", "✕", "hung"],
  duringStall: ["during.stall", "?", "sample during a stall"],
  during: ["during", "!", "sample during a hang"],
  unknown: ["tint0", "·", "no verdict"],
};

function jobLink(job) {
  const title = (job.id || job.name) + (job.namespace ? ` in ${job.namespace}` : "");
  return h("a", { href: `#/job/${encodeURIComponent(job.name)}` }, title);
}

function timeText(time) {
  return `${time.slice(0, 10)} ${time.slice(11, 19)}`;
}

/** A table that draws only its first rows, until more are asked for. */
function longTable(headings, items, cells) {
  const list = h("div.list");
  const draw = (count) => {
    const rows = items.slice(0, count).map((item) => h("tr", cells(item)));
    const more = h("button", { onclick: () => draw(4 * count) }, "Show more");
    const rest = h("p", more, h("span.hint", ` ${count} of ${items.length} are shown`));
    list.classList.toggle("grown", count > LIST_ROWS);
    fill(list, table(headings, rows), items.length > count && rest);
  };
  draw(LIST_ROWS);
  return list;
}

/** An incident that has not become a hang. */
function isStall({ kind, raised }) {
  return kind === "incident" && !raised;
}

function entryKind(entry) {
  if (entry.kind !== "incident") return entry.kind;
  return `${isStall(entry) ? "stall" : "incident"}, ${entry.state}`;
}

/** A sample is one instant, which seldom allows a verdict; that is no cause for alarm. */
function isGlimpse(entry) {
  return (
    entry.kind === "sample" && entry.trigger === "schedule" && entry.verdict.status === "unknown"
  );
}

function entryText(entry) {
  if (!isGlimpse(entry)) return entry.verdict.summary;
  const { awaited, ranks_seen: seen, job } = entry;
  const waits = awaited.length ? `; others wait for ${ranksOf(awaited)}` : "";
  return `${seen} of ${counted(job.world_size, "rank")} seen${waits}`;
}

/** Ascending numbers as a set of ranks. */
function ranksOf(numbers) {
  const ranges = [];
  for (const rank of numbers) {
    if (ranges.at(-1)?.[1] === rank - 1) ranges.at(-1)[1] = rank;
    else ranges.push([rank, rank]);
  }
  return new Ranks(ranges.map((ends) => [...new Set(ends)].join("-")).join());
}

function culpritText({ culprits, hosts }) {
  const where = hosts.length > 1 ? "several hosts" : hosts[0];
  return culprits.length > 0 && [`${ranksOf(culprits)}`, where && ` on ${where}`];
}

function entryTable(entries, withJob) {
  const headings = [
    "Time (UTC)",
    withJob && "Job",
    "Verdict",
    "Culprit",
    "What was seen",
    "Report",
  ];
  return longTable(headings.filter(Boolean), entries, (entry) => [
    h("td.brief", timeText(entry.time), h("small", entryKind(entry))),
    withJob && h("td.job", jobLink(entry.job)),
    h("td", isGlimpse(entry) ? "–" : statusBadge(entry.verdict.status)),
    h("td.job", h("strong", culpritText(entry.verdict))),
    h("td", entryText(entry)),
    h("td.brief", h("a", { href: `#/capture/${entry.id}` }, "Open")),
  ]);
}

/** A sample with no verdict of its own must not look as if an incident had ended. */
function timelineLook(entry, incidents) {
  const covers = ({ time, closed }) => time <= entry.time && (!closed || entry.time < closed);
  const incident = isGlimpse(entry) && incidents.find(covers);
  if (incident) return isStall(incident) ? TIMELINE_LOOKS.duringStall : TIMELINE_LOOKS.during;
  return TIMELINE_LOOKS[entry.verdict.status] ?? TIMELINE_LOOKS.unknown;
}

function timeline(entries, incidents) {
  const ticks = [...entries].reverse().map((entry) => {
    const [look, mark] = timelineLook(entry, incidents);
    const title = `${timeText(entry.time)} ${entryKind(entry)}: ${entryText(entry)}`;
    // The table below has the same links, for the keyboard.
    return h(`a.chip.${look}`, { href: `#/capture/${entry.id}`, title, tabindex: -1 }, mark);
  });
  const span = `${timeText(entries.at(-1).time)} to ${timeText(entries[0].time)} UTC`;
  const key = Object.values(TIMELINE_LOOKS).map(([, mark, meaning]) => `${mark} ${meaning}`);
  return [
    h("div.timeline", { "aria-hidden": true }, ticks),
    h("p.hint", `${span}: ${key.join(", ")}`),
  ];
}

function ranksAlive(job) {
  const alive = new Ranks(job.ranks);
  // A very long list of ranges is cut short, and then ends in a count.
  const more = Number(job.ranks.match(/\+(\d+) more$/)?.[1] ?? 0);
  const count = more ? new Ranks(alive.parts.slice(0, -1).join()).size + more : alive.size;
  return !job.world_size || count === job.world_size ? `${count}` : `${count} of ${job.world_size}`;
}

function jobTable(jobs, open, snapshotButton) {
  return longTable(["Job", "Program", "User", "Ranks", "Hosts", ""], jobs, (job) => [
    h(
      "td",
      jobLink(job),
      " ",
      open.has(job.name) && statusBadge(open.get(job.name).verdict.status),
    ),
    h("td.code", { title: job.program }, job.program.split("/").at(-1)),
    h("td", job.user),
    h("td.brief", ranksAlive(job)),
    h("td", job.first_host, job.host_count > 1 && ` and ${job.host_count - 1} more`),
    h("td.brief", snapshotButton(job)),
  ]);
}

let jobSearch = ""; // outlasts a refresh

/** Those with an open incident come first. */
function jobList(jobs, incidents, snapshotButton) {
  if (!jobs.length) return h("p", "No job is in sight.");
  const open = new Map(incidents.map((entry) => [entry.job.name, entry]));
  const sorted = [...jobs].sort((a, b) => open.has(b.name) - open.has(a.name));
  const words = (job) => [
    job.id,
    job.name,
    job.namespace,
    job.aliases,
    job.user,
    job.program,
    job.first_host,
  ];
  const list = h("div");
  const draw = () => {
    const wanted = jobSearch.trim().toLowerCase();
    const found = sorted.filter((job) => words(job).join(" ").toLowerCase().includes(wanted));
    return fill(
      list,
      found.length ? jobTable(found, open, snapshotButton) : h("p", "No job fits."),
    );
  };
  const oninput = (event) => {
    jobSearch = event.target.value;
    draw();
  };
  const label = "Find a job or user";
  const attributes = { type: "search", placeholder: label, "aria-label": label, value: jobSearch };
  return [h("input", { ...attributes, oninput }), draw()];
}

function isOpen(entry) {
  return entry.state === "open";
}

function nodeList(nodes) {
  const silent = nodes.filter((node) => !node.answers);
  const draw = (list) =>
    longTable(["Host", "Agent", "Version", "Clock offset"], list, (node) => [
      h("td", node.name),
      h("td", node.answers ? "answers" : h("strong", `silent: ${node.trouble}`)),
      h("td", node.version),
      h("td.brief", node.answers && `${(1000 * node.clock_offset_s).toFixed(1)} ms`),
    ]);
  return [
    h("p", `${nodes.length - silent.length} of ${counted(nodes.length, "host")} answering`),
    silent.length > 0 && draw(silent),
    nodes.length > 0 && h("details", h("summary", "All hosts"), draw(nodes)),
  ];
}

function offenderList(offenders) {
  const line = ({ host, gpu, incidents }) =>
    h("li", host, gpu && `, GPU ${gpu}`, `: blamed in ${incidents} hangs that did not recover`);
  return offenders.length > 0 && [h("h3", "Blamed repeatedly"), h("ul", offenders.map(line))];
}

function laggardList(laggards) {
  const line = ({ rank, host, awaited, samples }) =>
    h("p", `The others waited for rank ${rank} on ${host} in ${awaited} of ${samples} samples.`);
  return laggards.map(line);
}
