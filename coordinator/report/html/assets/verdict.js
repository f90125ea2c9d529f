// SPDX-License-Identifier: MIT
// The top of the page: the verdict, its findings, the next step and what was not seen.

const FINDINGS_OPEN = 3;

function statusBadge(status, word = status === "unknown" ? "cannot tell" : status) {
  return h(`span.badge.${status}`, word);
}

function renderHeading(model) {
  const { verdict } = model;
  if (!verdict) return h("header", h("h1", model.title), h("p.hint", model.time));
  return h(
    "header",
    h("h1", statusBadge(verdict.status, verdict.word), " ", capitalised(verdict.job)),
    h("p.headline", capitalised(verdict.headline)),
    h("p.hint", { title: model.time }, verdict.coverage),
  );
}

function frameLine(frame, extra) {
  return h(
    `li.frame.${frame.kind}`,
    h("span.name", frame.name),
    " ",
    h("span.place", { title: frame.path }, frame.place),
    frame.source && h("code.source", frame.source),
    extra,
  );
}

function renderRows(model, rows) {
  const cells = (row) => {
    const frame = model.frames[row.frame];
    const ranks = new Ranks(row.ranks);
    return [
      h("td", h("button.link", { onclick: () => model.open(ranks.first) }, String(ranks))),
      h("td.code", operationText(row)),
      h("td.code", row.input),
      h("td.code", { title: frame?.path }, [frame?.place, row.pass].filter(Boolean).join(", ")),
    ];
  };
  return table(
    ["Who", "Operation", "Input", "Where"],
    rows.map((row) => h("tr", cells(row))),
  );
}

function renderFinding(model, finding) {
  const first = new Ranks(finding.ranks).first;
  const clues = finding.clues.map(({ text, quotes, frames }) => [
    h("p", text, frames.length > 0 && ":"),
    quotes.map((quote) => h("blockquote.code", quote)),
    frames.length > 0 &&
      h(
        "ol.frames",
        frames.map((frame) => frameLine(model.frames[frame])),
      ),
  ]);
  const cycle = finding.cycle.replaceAll("->", "→");
  return h(
    `article.finding.${finding.blamed ? "blamed" : ""}`,
    h("h2", h("span.role", finding.role), " ", capitalised(finding.who)),
    h("p.hint", "Cause: ", h("code", finding.cause), ` · confidence: ${finding.confidence}`),
    clues,
    cycle && h("p", `a cycle, in which each rank waits for the next: ${cycle}`),
    finding.sides.length > 1 && renderRows(model, finding.sides),
    h("button", { onclick: () => model.open(first) }, `Show the threads of rank ${first}`),
  );
}

function renderFindings(model) {
  const { findings, next } = model.verdict;
  const cards = findings.map((finding) => renderFinding(model, finding));
  const more = cards.splice(FINDINGS_OPEN);
  if (!cards.length && !next.length) return null;
  return h(
    "div.findings",
    cards,
    more.length > 0 && h("details", h("summary", counted(more.length, "more finding")), more),
    next.map((step) => h("p.next", h("strong", "Next: "), step)),
  );
}

function renderSummary({ summary }) {
  if (!summary) return null;
  const quote = h("blockquote", summary.text);
  return section("summary", "A model’s summary", `${capitalised(summary.caption)}.`, quote);
}

function renderUnseen(model) {
  const isTold = ({ ranks, exited }) =>
    exited && model.party(new Ranks(ranks).first).look !== "unseen";
  const absences = model.verdict?.absences.filter((absence) => !isTold(absence)) ?? [];
  const items = [
    ...absences.map(({ ranks, why }) => `${new Ranks(ranks)}: ${why}`),
    ...model.gaps.map(({ what, remedy }) => (remedy ? `${what} (${remedy})` : what)),
  ];
  const list = h(
    "ul",
    items.map((text) => h("li", text)),
  );
  return items.length > 0 && section("unseen", "Not seen", "", list);
}
