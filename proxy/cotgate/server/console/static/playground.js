// Anyone's text enters the page through textContent or value, never as markup.
const $ = (id) => document.getElementById(id);
const ask = $("ask");
const reviser = ask.dataset.reviser;
let request, shown, running;
let revisions = [];

function make(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

async function post(path, body, signal) {
  const credential = ask.elements.credential?.value.trim();
  const headers = { accept: "application/json", ...(credential && { authorization: `Bearer ${credential}` }) };
  const encoded = body instanceof URLSearchParams ? body : JSON.stringify(body);
  const response = await fetch(`/console${path}`, { method: "POST", headers, body: encoded, signal });
  if (!response.ok) {
    const failure = await response.json().catch(() => ({}));
    throw new Error(failure.error?.message ?? `The request failed with status ${response.status}.`);
  }
  return response;
}

function reporting(work) {
  return async (event) => {
    event?.preventDefault();
    $("problem").hidden = true;
    try {
      await work(event);
    } catch (error) {
      if (error.name === "AbortError") return;
      Object.assign($("problem"), { textContent: error.message, hidden: false });
      $("problem").scrollIntoView({ block: "nearest" });
    }
  };
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split(/\r?\n/);
    rest = lines.pop();
    for (const line of lines) {
      if (/^data: ?\{/.test(line)) yield JSON.parse(line.slice("data:".length));
    }
  }
}

async function generate(body) {
  running?.abort();
  const own = (running = new AbortController());
  $("thinking").textContent = $("saying").textContent = "";
  $("empty").hidden = true;
  $("live").hidden = $("stop").hidden = false;
  try {
    const response = await post("/api/chat", { ...body, stream: true }, own.signal);
    const reply = { id: response.headers.get("x-cotgate-exchange-id") };
    for await (const chunk of chunksOf(response)) {
      if (chunk.error) throw new Error(chunk.error.message);
      const delta = chunk.choices?.[0]?.delta ?? {};
      $("thinking").append(delta.reasoning_content ?? delta.reasoning ?? "");
      $("saying").append(typeof delta.content === "string" ? delta.content : "");
      reply.outcome ??= chunk.cotgate?.[reviser]?.outcome;
      reply.cut ||= chunk.choices?.[0]?.finish_reason === "length";
    }
    return { ...reply, reasoning: $("thinking").textContent, content: $("saying").textContent };
  } finally {
    if (running === own) $("live").hidden = $("stop").hidden = true;
  }
}

async function addRevision(reply) {
  const split = await (await post("/api/steps", reply)).json();
  revisions.push({ ...reply, ...split, name: revisions.length ? `Revision ${revisions.length}` : "Original" });
  await show(revisions.at(-1));
}

async function show(revision) {
  shown = revision;
  const meaning = [...($("meanings")?.children ?? [])].find((p) => p.dataset.label === revision.outcome);
  const notes = [meaning?.textContent, revision.cut && "It was cut off at the token limit."];
  $("outcome").textContent = notes.filter(Boolean).join(" ");
  $("outcome").hidden = !$("outcome").textContent;
  $("title").textContent = revision.name;
  $("answer").textContent = revision.answer;
  $("answer-row").hidden = !revision.answer;
  $("record").href = `/console/exchanges/${revision.id}`;
  $("steps").replaceChildren(...revision.steps.map(editableStep));
  $("again").disabled = true;
  $("started").textContent = "";
  $("result").hidden = false;
  $("empty").hidden = true;
  const tabs = revisions.map((each) => {
    const onclick = reporting(() => show(each));
    return make("button", each.name, { type: "button", onclick, ariaCurrent: String(each === revision) });
  });
  $("revisions").replaceChildren(...(tabs.length > 1 ? tabs : []));
  const others = revisions.filter((each) => each !== revision);
  $("other").replaceChildren(...others.map((each) => make("option", each.name)));
  $("other").selectedIndex = Math.max(0, revisions.indexOf(revision) - 1);
  $("comparing").hidden = !others.length;
  $("title").focus();
  if (others.length) await compare();
}

function editableStep(step, index) {
  const box = make("textarea", step.trim(), { rows: 1, ariaLabel: `Step ${index + 1}`, readOnly: !reviser });
  const changes = make("p", "", { className: "text diff", hidden: true });
  box.oninput = reporting(async () => {
    $("again").disabled = editedText() === shown.steps.join("");
    const typed = box.value;
    const marked = await diff(box.defaultValue, typed);
    if (typed !== box.value) return;
    changes.replaceChildren(...marked);
    changes.hidden = typed === box.defaultValue;
  });
  const item = make("li");
  item.append(box, changes);
  return item;
}

function editedText() {
  const boxes = $("steps").querySelectorAll("textarea");
  return shown.steps.map((step, index) => step.replace(step.trim(), () => boxes[index].value)).join("");
}

async function diff(old, now) {
  const runs = await (await post("/api/diff", { old, new: now })).json();
  return runs.map(([kind, text]) => make({ old: "del", new: "ins", same: "span" }[kind], text));
}

async function compare() {
  const whole = (revision) => `${revision.steps.join("").trim()}\n\n${revision.answer}`.trim();
  const other = revisions.find((each) => each.name === $("other").value);
  $("comparison").replaceChildren(...(await diff(whole(other), whole(shown))));
}

function limited(body) {
  const limit = ask.elements.limit.valueAsNumber;
  return limit ? { ...body, max_tokens: limit } : body;
}

ask.onsubmit = reporting(async () => {
  const { model, system, question } = ask.elements;
  const opening = system.value.trim() ? [{ role: "system", content: system.value }] : [];
  const asked = { model: model.value.trim(), messages: [...opening, { role: "user", content: question.value }] };
  const reply = await generate(limited(asked));
  [request, revisions] = [asked, []];
  await addRevision(reply);
});

$("edit").onsubmit = reporting(async () => {
  const edit = { original: shown.steps.join(""), edited: editedText(), part: shown.part };
  await addRevision(await generate({ ...limited(request), cotgate: { [reviser]: edit } }));
});

$("check").onsubmit = reporting(async () => {
  await post(`/exchanges/${shown.id}/check`, new URLSearchParams(new FormData($("check"))));
  const link = make("a", "See its finding", { href: $("record").href, target: "_blank" });
  $("started").replaceChildren("The check has started. ", link);
});

$("edit").onreset = reporting(() => show(shown));
$("other").onchange = reporting(compare);
$("stop").onclick = () => running.abort();
document.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
};

if (ask.dataset.start) {
  const start = JSON.parse(ask.dataset.start);
  request = start.request;
  reporting(() => addRevision(start.reply))();
}
