(() => {
  const given = document.currentScript.dataset;
  const began = Date.now() - given.elapsed;
  const usual = Number(given.usual);
  const words = new URLSearchParams(given.words);
  const element = (name) => document.getElementById("clevercloud-reaper-" + name) ?? {};
  const span = (ms) => (ms < 90e3 ? `${Math.round(ms / 1e3)} s` : `${Math.round(ms / 60e3)} min`);

  function show(status) {
    const elapsed = Date.now() - began;
    const hasFailed = status === "Error";
    element("status").textContent = words.get(status) ?? status;
    document.body?.classList.toggle("clevercloud-reaper-error", hasFailed);
    for (const part of document.querySelectorAll("[data-clevercloud-reaper]")) {
      part.hidden = (part.dataset.clevercloudReaper === "failed") !== hasFailed;
    }
    // Nine tenths at the usual time, and never quite the end.
    const share = elapsed / (usual || 60e3);
    element("progress").value = share < 1 ? 0.9 * share : 1 - 0.1 / share;
    element("time").textContent = span(elapsed) + (usual ? ` of usually ${span(usual)}` : "");
  }

  async function poll() {
    const reply = await fetch(location.origin + location.pathname, {
      method: "HEAD",
      headers: { "CleverCloud-Reaper": "wait" },
      cache: "no-store",
      redirect: "manual",
      signal: AbortSignal.timeout?.(5000),
    }).catch(() => null);
    const status = reply?.headers.get("CleverCloud-Reaper-Status");
    const isOutage = !reply || reply.status >= 500 || reply.status === 429 || reply.headers.has("X-CleverCloudUpgrade");
    if (status && reply.ok) {
      location.reload();
    } else if (status) {
      show(status);
      setTimeout(poll, status === "Error" ? 3000 : 600);
    } else if (isOutage) {
      setTimeout(poll, 1000);
    } else {
      // Something in front of the reaper has answered, such as a sign-in that has expired.
      setTimeout(() => location.reload(), 3000);
    }
  }

  show(given.status);
  setTimeout(poll, 100);
  // This hides the refresh that follows, which is for pages on which the script cannot run.
  document.write("<template>");
})();
