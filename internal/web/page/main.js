// Polls softib ui, and wires the buttons. The server joins the scripts into one module, then calls start.

const pollInterval = 1000;

async function call(path, request) {
  const headers = {Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}`};
  const response = await fetch(path, request ? {method: "POST", headers, body: JSON.stringify(request)} : {headers});
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

class Page {
  constructor(fabric) {
    Object.assign(this, {fabric, map: new FabricMap(fabric, thing => this.select(thing)), asked: 0, shown: 0});
    document.addEventListener("click", event => this.press(event.target.closest("button")?.dataset ?? {}));
    byID("fit").onclick = () => this.map.fit();
    byID("names").append(...fabric.vertices.map(v => el("option", {value: v.name})));
    byID("name").oninput = event => {
      event.target.setCustomValidity("");
      if (!event.inputType || event.inputType === "insertReplacementText") this.find(); // taken from the list
    };
    byID("find").onsubmit = event => {
      event.preventDefault();
      this.find();
    };
    byID("add").onsubmit = async event => {
      event.preventDefault();
      if (await this.change({op: "add-fault", rule: byID("rule").value.trim()})) byID("rule").value = "";
    };
  }

  press({vertex, link, overview, change, rule}) {
    if (vertex) this.goTo(this.fabric.vertices[vertex]);
    if (link) this.select(this.fabric.links[link]);
    if (overview !== undefined) this.select(undefined);
    if (change) this.change(JSON.parse(change));
    if (rule) Object.assign(byID("rule"), {value: rule}).focus();
  }

  find() {
    const input = byID("name"), vertex = this.fabric.find(input.value);
    if (vertex) return this.goTo(vertex);
    input.setCustomValidity("No node has that name, GUID or description.");
    input.reportValidity();
  }

  goTo(vertex) {
    this.map.show(vertex);
    this.select(vertex);
  }

  select(thing) {
    this.map.selected = thing;
    this.detail = undefined;
    this.render();
    this.refresh();
  }

  async change(request) {
    const refused = await call("/api/change", request).then(() => "", error => error.message);
    byID("refused").textContent = printable(refused);
    await this.refresh();
    return !refused;
  }

  async refresh() {
    const turn = ++this.asked, {selected} = this.map;
    const vertex = isLink(selected) ? selected.ends[0].vertex : selected;
    let state;
    try {
      state = await call(`/api/state?vertex=${vertex?.index ?? ""}`);
    } catch (error) {
      return showLost(error);
    }
    if (turn < this.shown) return;
    this.shown = turn;
    byID("lost").hidden = true;
    this.fabric.update(state);
    if (selected === this.map.selected) this.detail = state.detail;
    this.render();
  }

  render() {
    const {fabric, detail, map: {selected}} = this;
    patch(byID("totals"), totalsPanel(fabric));
    patch(byID("panel"), !selected ? overviewPanel(fabric) : isLink(selected) ? linkPanel(selected, detail) : vertexPanel(fabric, selected, detail));
    patch(byID("rules"), rulesPanel(fabric));
    patch(byID("why"), whyPanel(fabric));
    this.map.repaint(false);
  }
}

function showLost(error) {
  const cause = error instanceof TypeError ? "softib ui has ended" : error.message;
  Object.assign(byID("lost"), {hidden: false, textContent: `No longer live: ${printable(cause)}.`});
}

async function start() {
  const [{fabric: name, shape, graph}, state] = await Promise.all([call("/api/graph"), call("/api/state")]);
  const fabric = new Fabric(graph);
  fabric.update(state);
  layOut(fabric);
  document.title = `softib: ${name}`;
  byID("shape").textContent = printable([
    `fabric ${name}`, shape.topology.split("/").at(-1), shape.link_layer === "roce" ? "RoCE" : "InfiniBand",
    count(fabric.hosts.length, "host"), count(fabric.vertices.filter(v => v.kind === "switch").length, "switch", "switches"),
  ].join(" · "));
  const page = new Page(fabric);
  page.render();
  for (;;) {
    await new Promise(resolve => setTimeout(resolve, pollInterval));
    if (!document.hidden) await page.refresh();
  }
}
