/// Run the admin API, the dashboard and the quota service.
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: Args) -> anyhow::Result<()> {
    Err(super::Exit::Usage.because("this build has no server"))
}
