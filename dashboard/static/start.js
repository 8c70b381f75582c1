import start from "./dashboard.js";

await start();
