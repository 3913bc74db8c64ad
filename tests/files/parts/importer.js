import { rate } from "./missing.js";

export default async () => rate;
