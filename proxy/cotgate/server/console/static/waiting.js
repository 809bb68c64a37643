// Shows each finding that was waiting once its check has ended, and leaves the rest of the page alone.
async function look() {
  const response = await fetch(location.pathname).catch(() => null);
  const page = new DOMParser().parseFromString(response?.ok ? await response.text() : "", "text/html");
  for (const waiting of document.querySelectorAll("[data-pending]")) {
    const now = page.getElementById(waiting.id);
    if (now && !now.hasAttribute("data-pending")) waiting.replaceWith(now);
  }
  if (document.querySelector("[data-pending]")) setTimeout(look, 1500);
}
setTimeout(look, 500);
