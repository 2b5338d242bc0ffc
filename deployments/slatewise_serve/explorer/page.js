// Data enters the page only as text nodes and properties, never as markup.
const $ = (selector) => document.querySelector(selector);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const decimal = (value) => value.toFixed(2).replace("-", "−");
const MOST_CHIPS = 3;
const METRICS = {
  relevance_kept: ["Relevance kept", percent],
  intra_list_diversity: ["Intra-list diversity", decimal],
  category_entropy: ["Category entropy", decimal],
  new_category_share: ["New categories", percent],
};

const hues = new Map();
let users = [];
let slid = false; // until the slider is moved, a plugin keeps its own value
let asking = false;
let outdated = false;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function call(name, body) {
  const token = $("#token").value.trim();
  const response = await fetch(`explorer/${name}`, {
    method: "POST",
    headers: token ? { authorization: `Bearer ${token}` } : {},
    body: JSON.stringify(body),
  });
  if (response.status === 401) {
    $("#sign-in").hidden = false;
    $("#controls").hidden = true;
    throw new Error(token && "That is not the service's token.");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function complain(error) {
  $("#problem").textContent = error?.message ?? "";
  $("#problem").hidden = !error?.message;
  $("main").hidden = Boolean(error);
}

async function open() {
  try {
    const options = await call("options", {});
    const choices = (names) => names.map((name) => new Option(name, name));
    users = options.users;
    $("#users").replaceChildren(...choices(users));
    $("#user").value = users[0] ?? "";
    $("#pipeline").replaceChildren(...choices(options.pipelines));
    $("#pipeline").value = options.pipeline;
    $("#plugin").replaceChildren($("#plugin").options[0], ...choices(options.plugins));
    $("#sign-in").hidden = true;
    $("#controls").hidden = false;
    await refresh();
  } catch (error) {
    complain(error);
  }
}

// One request at a time: dragging the slider neither floods the service nor draws a stale slate.
async function refresh() {
  outdated = true;
  if (asking) return;
  asking = true;
  $("main").ariaBusy = "true";
  while (outdated) {
    outdated = false;
    try {
      draw(await call("compare", choice()));
      complain(null);
    } catch (error) {
      complain(error);
    }
  }
  asking = false;
  $("main").ariaBusy = "false";
}

function choice() {
  return {
    user_id: $("#user").value || null,
    pipeline: $("#pipeline").value,
    plugin: $("#plugin").value || null,
    value: slid ? $("#value").valueAsNumber : null,
    k: $("#k").valueAsNumber || 10,
  };
}

function draw({ top, slate, slider, steps, trace, ...request }) {
  const places = new Map(slate.items.map((item, at) => [item.id, at + 1]));
  const best = new Set(top.items.map((item) => item.id));
  const unknown = request.personal ? "" : "; popular ones, as this user is unknown";
  drawColumn("#top", top, `of ${request.candidates} candidates${unknown}`, (item) =>
    places.has(item.id) ? ["", `no. ${places.get(item.id)} in the slate`] : ["dropped", "left out"],
  );
  const relaxed = request.relaxed.length ? `rules relaxed: ${request.relaxed.join(", ")}` : "";
  drawColumn("#slate", slate, relaxed, (item) => [best.has(item.id) ? "" : "risen", why(item, places)]);

  $("#timing small").textContent = `${decimal(request.elapsed_ms)} ms in all`;
  $("#timing ul").replaceChildren(...steps.map(stepRow));
  $("#trace").hidden = !trace;
  $("#untraced").hidden = Boolean(trace);
  $("#trace").href = trace ?? "";

  $("#value").disabled = !slider;
  if (slider && !slid) $("#value").value = slider.at ?? 0.5;
  const value = slid || slider?.at != null ? decimal($("#value").valueAsNumber) : "at its default";
  $("#knob").textContent = slider ? `${slider.step}: ${slider.knob} ${value}` : "No slider";
}

function why({ explanation, explored }, places) {
  const { rank_before, moved_by, nearest, similarity, gain } = explanation;
  return [
    `${ordinal(rank_before)} by score${moved_by ? `, ${explored ? "drawn" : "moved"} by ${moved_by}` : ""}`,
    gain != null && `gain ${decimal(gain)}`,
    nearest != null && `most like no. ${places.get(nearest)} (cosine ${decimal(similarity)})`,
  ].filter(Boolean).join(" · ");
}

function ordinal(number) {
  const kind = new Intl.PluralRules("en", { type: "ordinal" }).select(number);
  return number + ({ one: "st", two: "nd", few: "rd" }[kind] ?? "th");
}

function drawColumn(section, { items, metrics }, remark, describe) {
  $(`${section} small`).textContent = remark;
  $(`${section} dl`).replaceChildren(
    ...Object.entries(METRICS).map(([name, [label, show]]) =>
      element("div", {}, element("dt", {}, label), element("dd", {}, metrics[name] == null ? "–" : show(metrics[name]))),
    ),
  );
  $(`${section} ol`).replaceChildren(...items.map((item, place) => itemRow(item, place, ...describe(item))));
}

function itemRow(item, place, className, reason) {
  return element(
    "li",
    { className },
    element("span", { className: "place" }, place + 1),
    element("span", { className: "title", title: `${item.title} (${item.id})` }, item.title),
    element("span", { className: "chips", title: item.categories.join(", ") }, ...chips(item.categories)),
    element("span", { className: "score" }, item.score.toPrecision(3)),
    element("small", { className: "why", title: reason }, reason),
  );
}

function chips(categories) {
  if (categories.length <= MOST_CHIPS) return categories.map(chip);
  const more = element("small", {}, ` +${categories.length - MOST_CHIPS + 1}`);
  return [...categories.slice(0, MOST_CHIPS - 1).map(chip), more];
}

function chip(category) {
  // Steps of the golden angle keep any few categories far apart in hue.
  if (!hues.has(category)) hues.set(category, (250 + 137.5 * hues.size) % 360);
  const made = element("span", { className: "chip" }, category);
  made.style.setProperty("--hue", hues.get(category));
  return made;
}

function stepRow({ name, elapsed_ms, budget_ms, outcome, detail }) {
  return element(
    "li",
    { className: outcome === "ok" ? "" : "failed" },
    element("b", {}, name),
    element("span", {}, `${decimal(elapsed_ms)} of ${+budget_ms.toFixed(1)} ms`),
    element("progress", { max: budget_ms || 1, value: elapsed_ms }),
    element("small", {}, detail ? `${outcome}: ${detail}` : outcome),
  );
}

$("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  open();
});
$("#controls").addEventListener("submit", (event) => event.preventDefault());
$("#controls").addEventListener("input", ({ target }) => {
  if (target.matches("#value, select")) slid = target.id === "value";
  refresh();
});
$("#next").addEventListener("click", () => {
  $("#user").value = users[(users.indexOf($("#user").value) + 1) % users.length] ?? "";
  refresh();
});
open();
