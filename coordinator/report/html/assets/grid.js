// SPDX-License-Identifier: MIT
// Every rank, by host. A page of them is made of buttons; a larger job also gets a map of all.

const GRID_PAGE_RANKS = 512;
const GRID_NUMBERED_RANKS = 64; // up to this many, each cell shows its rank
const LEGEND_PARTIES_MAX = 12;

/** The ranks host by host, with hosts in the order of their lowest ranks. */
function ranksByHost(model) {
  const hosts = new Map();
  model.ranks.host.forEach((host, rank) => {
    if (!hosts.has(host)) hosts.set(host, []);
    hosts.get(host).push(rank);
  });
  return [...hosts.values()].flat();
}

/** "gpu017" for "gpu017.cluster.example". An IP address stays whole. */
function withoutDomain(name) {
  return /^[\d.]+$/.test(name) ? name : name.replace(/(?<=.)\..*/, "");
}

class RankGrid {
  constructor(model) {
    this.model = model;
    this.order = ranksByHost(model);
    this.pageCount = Math.ceil(model.size / GRID_PAGE_RANKS);
    this.hosts = h("div.hosts", { role: "group", "aria-label": "Ranks; use the arrow keys" });
    this.hosts.classList.toggle("numbered", model.size <= GRID_NUMBERED_RANKS);
    this.position = h("span.hint", { role: "status" });
    this.map = this.pageCount > 1 ? new RankMap(this) : null;
    roveFocus(this.hosts, (from, direction) => nearestButton(this.hosts, from, direction));
    this.reveal(model.parties[0]?.ranks.first ?? 0);
  }

  reveal(rank) {
    const page = Math.floor(this.order.indexOf(rank) / GRID_PAGE_RANKS);
    if (page !== this.page) this.showPage(page);
    this.hosts.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
    this.hosts.querySelector(`[data-rank='${rank}']`)?.setAttribute("tabindex", 0);
  }

  cell(rank) {
    const { model } = this;
    const party = model.party(rank);
    const label = model.describe(rank);
    const attributes = { "data-rank": rank, title: label, "aria-label": label, tabindex: -1 };
    return h(
      `button.cell.${party.look}`,
      { ...attributes, onclick: () => model.open(rank) },
      model.size <= GRID_NUMBERED_RANKS ? [String(rank), h("sup", party.mark)] : party.mark,
    );
  }

  host(ranks) {
    const name = this.model.hostName(ranks[0]) || "host unknown";
    const span = ranks.at(-1) - ranks[0] === ranks.length - 1 && ranks.length > 1;
    const hasCulprit = ranks.some((rank) => this.model.party(rank).look === "culprit");
    return h(
      `div.host.${hasCulprit ? "blamed" : ""}`,
      h(
        "div.label",
        h("span.name", { title: name }, h("bdi", { dir: "ltr" }, withoutDomain(name))),
        this.model.size > GRID_NUMBERED_RANKS && span && h("span", `${ranks[0]}–${ranks.at(-1)}`),
      ),
      h(
        "div.cells",
        ranks.map((rank) => this.cell(rank)),
      ),
    );
  }

  showPage(page) {
    const { host } = this.model.ranks;
    const hosts = [];
    this.page = page;
    for (const rank of this.order.slice(page * GRID_PAGE_RANKS, (page + 1) * GRID_PAGE_RANKS)) {
      if (!hosts.length || host[hosts.at(-1)[0]] !== host[rank]) hosts.push([]);
      hosts.at(-1).push(rank);
    }
    fill(
      this.hosts,
      hosts.map((ranks) => this.host(ranks)),
    );
    this.hosts.querySelector("button")?.setAttribute("tabindex", 0);
    if (!this.map) return;
    this.position.textContent = `Part ${page + 1} of ${this.pageCount}, which the map outlines`;
    this.map.draw();
  }

  find(text) {
    const { model } = this;
    if (/^\d+$/.test(text) && Number(text) < model.size) return model.open(Number(text));
    const names = model.ranks.hostNames;
    const exact = names.indexOf(text);
    const host = exact >= 0 ? exact : names.findIndex((name) => name.includes(text));
    const rank = host < 0 ? -1 : model.ranks.host.indexOf(host);
    if (rank < 0) return `No such rank or host; the ranks are 0 to ${model.size - 1}.`;
    this.reveal(rank);
    this.hosts.querySelector("[tabindex='0']").focus();
  }

  finder() {
    const status = h("span.hint", { role: "status" });
    const onkeydown = (event) => {
      const text = event.target.value.trim();
      if (event.key !== "Enter" || !text) return;
      event.preventDefault(); // or the key would also press the button that gets the focus
      status.textContent = this.find(text) ?? "";
    };
    const label = "Go to a rank or host";
    return [h("input", { placeholder: label, "aria-label": label, onkeydown }), status];
  }

  render() {
    const { model } = this;
    const turn = (step) => this.showPage((this.page + step + this.pageCount) % this.pageCount);
    const keys = model.parties.slice(0, LEGEND_PARTIES_MAX).map((party) => {
      const text = `${party.ranks.brief}: ${party.role}${party.text && `, ${party.text}`}`;
      return h("li", chip(party), text);
    });
    return section(
      "ranks",
      "Ranks by host",
      "Choose a rank to see its threads.",
      h("ul.legend", keys),
      this.map?.element,
      h(
        "div.controls",
        this.map && [
          h("button", { onclick: () => turn(-1) }, "Previous"),
          h("button", { onclick: () => turn(1) }, "Next"),
          this.position,
        ],
        model.size > GRID_NUMBERED_RANKS && this.finder(),
      ),
      this.hosts,
    );
  }
}
