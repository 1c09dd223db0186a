// While a slider or a start is dragged, the pictures and the verdict follow it: see Session.preview.
// One request is under way at a time, and the next is for wherever the pointer has got to by then.

let drag = null; // the one under way

const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));

function beginDrag(slider) {
  drag = {slider, next: null, isAsking: false, hasAsked: false, waiting: new Map(), isDrawing: false};
}

async function follow(event) {
  const own = drag;
  own.next = event;
  if (own.isAsking) return;
  own.isAsking = own.hasAsked = true;
  document.body.classList.add("following");
  while (own === drag && own.next) {
    const request = {method: "POST", headers: {"Content-Type": "application/json"}};
    request.body = JSON.stringify({event: own.next, state: pageState});
    own.next = null;
    const changes = await fetch("preview", request).then((answer) => answer.json()).catch(() => ({}));
    if (own === drag) await show(own, changes, event.panel);
  }
  own.isAsking = false;
}

function apply(name, value) {
  const [id, property] = name.split(".");
  window.dash_clientside.set_props(id, {[property]: value});
}

// The verdict and the picture that is being watched come first. The others take turns between the answers.
async function show(own, changes, panel) {
  document.body.classList.toggle("behind", !Object.keys(changes).length);
  const watched = panel ?? document.querySelector("#picture :checked").value;
  for (const [name, value] of Object.entries(changes)) {
    if (name.endsWith(".figure") && name !== `${watched}.figure`) own.waiting.set(name, value);
    else apply(name, value);
  }
  await painted();
  drawWaiting(own);
}

async function drawWaiting(own) {
  if (own.isDrawing) return;
  own.isDrawing = true;
  for (const [name, figure] of own.waiting) { // this also visits those that are added meanwhile
    if (own !== drag) break;
    own.waiting.delete(name);
    apply(name, figure);
    await painted();
  }
  own.isDrawing = false;
}

// The page's own answer to `event` then replaces the previews, even if the control is back where it began.
function endDrag(event = {}) {
  if (drag?.hasAsked) send(event);
  drag = null;
  document.body.classList.remove("following", "behind");
}

window.addEventListener("pointerdown", (event) => {
  const slider = event.target.closest?.("#slider, #momentum_slider");
  if (slider) beginDrag(slider.id);
}, true);

for (const kind of ["pointerup", "pointercancel"]) window.addEventListener(kind, () => drag?.slider && endDrag());

window.dash_clientside = Object.assign({}, window.dash_clientside, {
  follow: {
    slide(slider, momentum_slider) {
      if (drag?.slider) follow({set: {[drag.slider]: {slider, momentum_slider}[drag.slider]}});
    },
  },
});
