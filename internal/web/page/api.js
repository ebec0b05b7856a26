// Requests to softib ui.

const answerTimeout = 15000; // milliseconds; softib ui itself reports a silent daemon sooner

// Restarted says that softib ui now serves another fabric than the one that the page shows.
class Restarted extends Error {}

// call makes a request about one instance of the fabric, or about any if that is empty.
async function call(path, instance, request) {
  const options = {
    headers: {Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}`, "Softib-Instance": instance},
    signal: AbortSignal.timeout(answerTimeout),
    ...request && {method: "POST", body: JSON.stringify(request)},
  };
  let response, text;
  try {
    response = await fetch(path, options);
    text = await response.text();
  } catch (error) {
    throw new Error(error.name === "TimeoutError" ? "softib ui does not answer" : "softib ui has ended");
  }
  if (response.status === 409) throw new Restarted(text.trim());
  if (!response.ok) throw new Error(text.trim());
  return JSON.parse(text);
}
