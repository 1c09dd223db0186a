// A file over the limit is turned away here, before the browser has read it.
for (const kind of ["change", "drop"]) {
  document.addEventListener(kind, (event) => {
    const file = (event.dataTransfer ?? event.target).files?.[0];
    const most = Number(document.getElementById("choose")?.dataset.most);
    if (!file || file.size <= most) return;
    event.stopPropagation();
    event.preventDefault();
    if (kind === "change") event.target.value = "";
    const children = `${file.name} wasn't opened. The limit for an upload is ${most / 1e6} MB. ` +
      "Name a larger file on the command line: downslope explore FILE.";
    window.dash_clientside.set_props("message", {children});
  }, true);
}
