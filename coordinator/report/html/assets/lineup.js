// SPDX-License-Identifier: MIT
// Each group's collectives: a column for each, and a row for ranks that have come equally far.

const LINEUP_COLUMNS_MAX = 5;
const LINEUPS_OPEN = 4;

/** The collectives at which ranks differ, with the last that any finished for comparison. */
function lineupColumns(positions) {
  const pending = positions.flatMap(({ collectives }) => collectives.map((one) => one.sequence));
  const counts = positions.filter(({ exact }) => exact).flatMap((at) => [at.finished, at.issued]);
  const ascending = (numbers) => [...new Set(numbers)].filter(Boolean).sort((a, b) => a - b);
  const chosen = new Set([...ascending(pending).slice(0, LINEUP_COLUMNS_MAX - 1), ...counts]);
  return ascending([...chosen].slice(0, LINEUP_COLUMNS_MAX));
}

function lineupCell(position, sequence) {
  const pending = position.collectives.find((one) => one.sequence === sequence);
  if (pending) return h("td.pending", "● ", h("code", pending.name), h("small", pending.input));
  if (!position.known) return h("td.hint", "not recorded");
  if (sequence > position.issued) return h("td.missing", "○ not issued");
  if (!position.exact) return h("td.hint", "probably finished");
  return sequence <= position.finished ? h("td.hint", "✓ finished") : h("td.pending", "● issued");
}

function renderLineup(model, { name, groups, positions, others }) {
  const columns = lineupColumns(positions);
  const hasTransfers = positions.some(({ transfers }) => transfers.length);
  const rows = positions.map((position) => {
    const ranks = new Ranks(position.ranks);
    let isBlamed = true;
    ranks.forEach((rank) => (isBlamed &&= model.party(rank).look === "culprit"));
    const link = h("button.link", { onclick: () => model.open(ranks.first) }, String(ranks));
    const transfers = position.transfers.map((text) => h("div", "● ", h("code", text)));
    return h(
      "tr",
      h(
        "th",
        { scope: "row" },
        isBlamed && [chip(model.party(ranks.first)), " "],
        link,
        ranks.size > 2 && h("small", ranks.brief),
      ),
      columns.map((sequence) => lineupCell(position, sequence)),
      hasTransfers && h(transfers.length ? "td.pending" : "td", transfers),
    );
  });
  const headings = ["Who", ...columns.map((sequence) => `#${sequence}`)];
  return h(
    "div.lineup",
    h(
      "h3",
      `Group ${name}`,
      groups > 1 && h("small", ` and ${counted(groups - 1, "other")} like it`),
    ),
    columns.length > 0 || hasTransfers
      ? table(hasTransfers ? [...headings, "Sends and receives"] : headings, rows)
      : h("p.hint", "No operation is recorded."),
    others > 0 && h("p.hint", `${counted(others, "more rank")} at other points`),
  );
}

function renderLineups(model) {
  const { lineups, leftOut } = model.groups;
  const draw = (list) =>
    h(
      "div.lineups",
      list.map((lineup) => renderLineup(model, lineup)),
    );
  const fold = (list, text) => {
    const count = list.reduce((sum, { groups }) => sum + groups, 0);
    return (
      count > 0 && h("details", h("summary", `${counted(count, "group")} ${text}`), draw(list))
    );
  };
  const busy = lineups.filter(({ pending }) => pending);
  if (!lineups.length) return null;
  return section(
    "collectives",
    "Collectives",
    "Every rank of a group has to issue the same collectives in the same order. " +
      "● marks one that is issued and unfinished.",
    draw(busy.slice(0, LINEUPS_OPEN)),
    fold(busy.slice(LINEUPS_OPEN), "more with unfinished operations"),
    fold(
      lineups.filter(({ pending }) => !pending),
      "with nothing unfinished",
    ),
    leftOut > 0 && h("p.hint", `Not shown: ${counted(leftOut, "more group")}.`),
  );
}
