# Gates every pull request. Make the job `ai-quality-gate` a required check.
# Add no `paths` filter and no `if` to the job: GitHub counts a skipped job as passed.
name: AI quality gate

on:
  pull_request:
  merge_group:

permissions:
  contents: read
  checks: write
  pull-requests: write

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ai-quality-gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the project
        run: |
          if [ -f requirements.txt ]; then pip install -r requirements.txt
          elif [ -f pyproject.toml ]; then pip install .
          fi
          if ! command -v aigate; then
            echo "::error::Add 'pytest-aigate @ git+URL' to requirements.txt, with its repository's URL."
            exit 1
          fi
      - name: Gate the releases that gate.toml names
        run: pytest --aigate-require-verdict
        # env:
        #   OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - name: Publish the verdict
        if: ${{ !cancelled() }}
        continue-on-error: true
        run: aigate github
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: aigate-report
          path: aigate-report
