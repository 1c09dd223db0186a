// Whatever isn't the move of a control reaches the server as an event: see Session.respond.

const newEvent = (content) => ({id: `${Date.now()} ${Math.random()}`, ...content});
const send = (content) => window.dash_clientside.set_props("event", {data: newEvent(content)});

// The rate slider's positions count its stops.
window.dccFunctions = {rate: (stop) => JSON.parse(document.getElementById("limit")?.dataset.rates ?? "[]")[stop] ?? ""};

document.addEventListener("click", (event) => {
  const button = event.target.closest?.("[data-event]");
  if (button) send(JSON.parse(button.dataset.event));
});

// The address. Each scene is an entry of the history, and its iteration is noted once the player rests.
let noting;
let pageState = null;

window.addEventListener("popstate", () => {
  clearTimeout(noting);
  send({address: location.search});
});

window.dash_clientside = Object.assign({}, window.dash_clientside, {
  address: {
    read: () => newEvent({address: location.search}),
    write(state) {
      pageState = state;
      const [old, query] = [location.search, state.address].map((text) => new URLSearchParams(text));
      const url = () => location.pathname + (query.size ? `?${query}` : "");
      old.delete("step");
      if (`${old}` !== `${query}`) history[state.was_opened ? "replaceState" : "pushState"](null, "", url());
      if (state.step !== state.usual_step) query.set("step", state.step);
      clearTimeout(noting);
      noting = setTimeout(() => history.replaceState(null, "", url()), 250);
    },
  },
});

// Without its server the page would go on showing the last run, whatever the controls say.
let wasStopped = false;

setInterval(async () => {
  if (document.hidden || !document.getElementById("stopped")) return;
  const isStopped = await fetch("alive", {cache: "no-store"}).then((answer) => !answer.ok, () => true);
  if (isStopped === wasStopped) return;
  wasStopped = isStopped;
  document.body.classList.toggle("stopped", isStopped);
  const words = "The explorer has stopped, so the controls do nothing. Run downslope explore again, and this page goes on.";
  window.dash_clientside.set_props("stopped", {children: isStopped ? words : ""});
  if (!isStopped) send({});
}, 1500);
