(() => {
  const given = document.currentScript.dataset;
  const began = Date.now() - given.elapsed;
  const usual = Number(given.usual);
  const element = (name) => document.getElementById("clevercloud-reaper-" + name) ?? {};
  const span = (ms) => (ms < 90e3 ? `${Math.round(ms / 1e3)} s` : `${Math.round(ms / 60e3)} min`);

  function show(status) {
    const elapsed = Date.now() - began;
    element("status").textContent = status;
    document.body.classList.toggle("clevercloud-reaper-error", status === "Error");
    // Nine tenths at the usual time, and never quite the end.
    const share = elapsed / (usual || 60e3);
    element("progress").value = share < 1 ? 0.9 * share : 1 - 0.1 / share;
    element("time").textContent = span(elapsed) + (usual ? ` of usually ${span(usual)}` : "");
  }

  let outages = 0;
  async function poll() {
    // The last poll reaches the app. Without the query, it cannot use up a one-time link.
    const reply = await fetch(location.origin + location.pathname, {
      method: "HEAD",
      headers: { "CleverCloud-Reaper": "poll" },
      cache: "no-store",
      redirect: "manual",
    }).catch(() => null);
    const status = reply?.headers.get("CleverCloud-Reaper-Status");
    if (status) show(status);
    else if (reply && (reply.status < 502 || ++outages > 10)) return location.reload();
    setTimeout(poll, status === "Error" ? 3000 : 600);
  }

  show(given.status);
  // Stopping calls off the Refresh header, which is there for pages on which this cannot run.
  addEventListener("load", () => setTimeout(() => (stop(), poll())));
  // A custom page may wait for ever on an image.
  setTimeout(() => document.readyState === "complete" || poll(), 1000);
})();
