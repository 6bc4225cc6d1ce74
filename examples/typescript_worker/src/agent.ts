// Your function. This one routes a ticket by the keywords in the version under test.
import type { Result, Run } from "./worker.js";

export function answer({ version, input, expected }: Run): Result {
  const teams = Object.entries<string[]>(version.keywords);
  const ticket = input.toLowerCase();
  const [team] = teams.find(([, words]) => words.some((word) => ticket.includes(word))) ?? ["other"];
  return { output: team, scores: { correct: team === expected } };
}
