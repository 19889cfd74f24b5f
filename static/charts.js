// Charts are drawn on the server, which learns the reader's time zone from this cookie.

const figures = document.getElementById("analytics");
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

document.cookie = `harness_zone=${zone}; max-age=31536000; samesite=lax`;
if (figures.dataset.zone !== zone) addEventListener("load", () => htmx.trigger(figures, "refresh"));
