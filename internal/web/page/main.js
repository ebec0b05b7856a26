// Polls softib ui, and wires the buttons. The server joins the scripts into one module, then calls start.

const pollInterval = 1000;

class Page {
  // These are undefined until the first answer.
  fabric;
  map;
  detail;

  selection = {};
  limits = new Map(); // the rows to show, for each list that has been opened
  pending = new Set(); // the changes that have no answer yet
  asked = 0;
  shown = 0;

  constructor() {
    ignoreSecondPresses();
    document.addEventListener("click", event => this.press(event.target.closest("button")));
    document.addEventListener("keydown", event => this.shortcut(event));
    document.addEventListener("visibilitychange", () => document.hidden ? this.fabric?.suspend() : this.refresh());
    addEventListener("popstate", () => this.fabric && this.followAddress());
    byID("fit").onclick = () => this.map?.fit();
    byID("name").oninput = event => {
      if (!event.inputType || event.inputType === "insertReplacementText") this.find(); // taken from the list
    };
    byID("find").onsubmit = event => {
      event.preventDefault();
      this.find();
    };
    byID("add").onsubmit = event => {
      event.preventDefault();
      this.addRule();
    };
  }

  press(button) {
    if (!button || !this.fabric) return;
    const {vertex, link, qp, overview, list, change, rule, skip} = button.dataset;
    if (vertex) this.goTo({vertex: this.fabric.vertices[vertex]});
    if (link) this.goTo({link: this.fabric.links[link]});
    if (qp) this.goTo({vertex: this.selection.vertex, qp});
    if (overview !== undefined) this.goTo({});
    if (list) this.limit(list, Number(button.value));
    if (change) this.change(JSON.parse(change), button);
    if (rule) Object.assign(byID("rule"), {value: rule}).focus();
    if (skip) byID(skip).focus();
  }

  shortcut(event) {
    if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey || !this.fabric) return;
    if (event.key === "Escape") this.goTo({});
    if (event.key === "/") {
      event.preventDefault();
      byID("name").focus();
      byID("name").select();
    }
  }

  find() {
    if (!this.fabric) return;
    const query = byID("name").value, matches = search(this.fabric, query);
    if (matches.length === 0) this.select({query, matches}); // the focus stays, for another try
    else this.goTo(matches.length === 1 ? {vertex: matches[0].vertex} : {query, matches});
  }

  // goTo selects something, and takes the graph and the focus there.
  goTo(selection) {
    this.select(selection);
    this.map.reveal();
    byID("panel").querySelector("h3").focus();
  }

  select(selection) {
    const address = addressOf(selection);
    if (address !== (location.hash || "#")) history.pushState(null, "", address);
    this.show(selection);
  }

  followAddress() {
    this.show(selectionAt(this.fabric, location.hash));
    this.map.reveal();
  }

  show(selection) {
    Object.assign(this, {selection, detail: undefined, limits: new Map()});
    byID("panel").scrollTop = 0;
    byID("refused").textContent = "";
    this.render();
    this.refresh();
  }

  limit(list, rows) {
    this.limits.set(list, rows);
    this.render();
    this.refresh();
  }

  async addRule() {
    const field = byID("rule"), typed = field.value;
    const isAdded = await this.change({op: "add-fault", rule: typed.trim()}, field);
    if (isAdded && field.value === typed) field.value = "";
  }

  // change reports whether the fabric did what was asked. A refusal is shown beside the control that asked.
  async change(request, control) {
    const key = JSON.stringify(request), isInPanel = byID("panel").contains(control);
    if (this.pending.has(key) || !this.fabric?.isLive) return false;
    this.pending.add(key);
    const refused = await call("/api/change", this.fabric.instance, request).then(() => "", error => error.message);
    byID("refused").textContent = printable(refused);
    if (isInPanel) byID("panel").before(byID("refused"));
    else byID("add").after(byID("refused"));
    this.pending.delete(key);
    this.refresh();
    return !refused;
  }

  async refresh() {
    const turn = ++this.asked, {fabric, selection} = this;
    const answer = await this.ask().catch(error => ({error}));
    if (turn < this.shown || fabric !== this.fabric) return;
    this.shown = turn;
    if (answer.error) return this.showLost(answer.error);
    byID("lost").hidden = true;
    if (answer.fresh) return this.adopt(answer.fresh, answer.state);
    fabric.update(answer.state);
    if (selection === this.selection) this.detail = withLastRoute(answer.state.detail, this.detail);
    this.render();
  }

  // ask returns the state of the fabric. If the page has no fabric, or one that is gone, it returns a fresh one too.
  async ask() {
    const {vertex, link, qp = ""} = this.selection;
    const query = new URLSearchParams({vertex: (vertex ?? link?.ends[0].vertex)?.index ?? "", qp, max_qps: this.limits.get("qps") ?? firstQPs});
    try {
      if (this.fabric) return {state: await call(`/api/state?${query}`, this.fabric.instance)};
    } catch (error) {
      if (!(error instanceof Restarted)) throw error;
    }
    const fresh = new Fabric(await call("/api/graph", ""));
    return {fresh, state: await call("/api/state", fresh.instance)};
  }

  adopt(fabric, state) {
    fabric.update(state);
    layOut(fabric);
    this.fabric = fabric;
    this.map ??= new FabricMap(thing => this.select(isLink(thing) ? {link: thing} : {vertex: thing}));
    this.map.load(fabric);
    document.title = `softib: ${fabric.name}`;
    patch(byID("shape"), [el("span", {}, shapeText(fabric))]);
    byID("names").replaceChildren(...fabric.vertices.map(v => el("option", {value: v.name})));
    this.followAddress();
  }

  showLost(error) {
    const shows = this.fabric ? ` The page shows the fabric as it was at ${clockTime(this.fabric.time)}.` : "";
    patch(byID("lost"), [el("span", {}, `${this.fabric ? "No longer live" : "Not live"}: ${error.message}.${shows}`)]);
    byID("lost").hidden = false;
    this.fabric?.suspend();
    this.render();
  }

  render() {
    const {fabric, selection, detail} = this, isLive = Boolean(fabric?.isLive);
    document.body.classList.toggle("lost", !isLive);
    keepFocus(() => {
      if (fabric) this.renderPanels();
      for (const button of document.querySelectorAll("button[data-changes]")) button.disabled = !isLive;
    });
    const paths = pathsOf(fabric, detail?.route);
    byID("legend").classList.toggle("with-route", paths.length > 0);
    this.map?.mark(selection.link ?? selection.vertex, paths);
  }

  renderPanels() {
    patch(byID("totals"), totalsPanel(this.fabric));
    patch(byID("panel"), selectionPanel(this, this.selection));
    patch(byID("rules"), rulesPanel(this.fabric));
    patch(byID("why"), whyPanel(this.fabric));
  }
}

function selectionPanel(view, selection) {
  const {vertex, qp, link, matches} = selection;
  if (qp) return routePanel(view, vertex, qp);
  if (vertex) return nodePanel(view, vertex);
  if (link) return linkPanel(view, link);
  return matches ? matchesPanel(view, selection) : overviewPanel(view);
}

async function start() {
  const page = new Page();
  for (;;) {
    // A fault in one refresh goes to the console, and must not end the polling.
    if (!document.hidden) await page.refresh().catch(reportError);
    await new Promise(resolve => setTimeout(resolve, pollInterval));
  }
}
